import numpy as np
import pytest
from scipy import ndimage

from bioimageflow_nb.kernels.shifts import find_shift


def views(shape, offset, seed, noise=0.1, blur=2.0):
    """Two noisy windows on one scene, the second of which must move by `offset` to lie on the first."""
    random = np.random.default_rng(seed)
    scene = ndimage.gaussian_filter(random.normal(size=[2 * size + 8 for size in shape]), blur, mode="wrap")
    moved = np.fft.ifftn(ndimage.fourier_shift(np.fft.fftn(scene), -np.asarray(offset))).real
    window = tuple(slice(size) for size in shape)
    return [each[window] / scene.std() + random.normal(0, noise, shape) for each in (scene, moved)]


@pytest.mark.parametrize("shape", [(96, 128), (300, 40), (24, 48, 48), (7, 64, 64)])
@pytest.mark.parametrize("noise", [0, 0.4])
@pytest.mark.parametrize("seed", range(4))
def test_a_known_shift_comes_back(shape, noise, seed):
    offset = np.random.default_rng(seed).uniform(-0.3, 0.3, len(shape)) * shape
    reference, moving = views(shape, offset, seed, noise)

    found = find_shift(reference, 1000 + 30 * moving)

    assert found.offset == pytest.approx(offset, abs=0.15 if noise else 0.05)
    assert found.confidence > 0.6


def test_shading_that_stays_put_does_not_hold_the_shift_back():
    y, x = np.mgrid[-1:1:128j, -1:1:128j]
    reference, moving = (each + 10 * np.exp(-(y**2) - x**2) for each in views((128, 128), (9.4, -20.7), 0))

    assert find_shift(reference, moving).offset == pytest.approx((9.4, -20.7), abs=0.2)


def test_max_shift_widens_and_narrows_the_search():
    reference, moving = views((200, 64), (3, 42), 0)

    assert find_shift(reference, moving, (10, 50)).offset == pytest.approx((3, 42), abs=0.1)
    assert find_shift(reference, moving, 10).confidence < 0.3


@pytest.mark.parametrize("seed", range(5))
def test_arrays_with_nothing_in_common_give_no_confidence(seed):
    one, other = np.random.default_rng(seed).poisson(100, (2, 200, 40))

    assert find_shift(one, other).confidence < 0.1
    assert find_shift(views((128, 128), (0, 0), seed)[0], views((128, 128), (0, 0), seed + 9)[0]).confidence < 0.3
    assert find_shift(one, np.full_like(one, 7)) == ((0, 0), 0)


def test_missing_values_and_single_planes_are_taken():
    reference, moving = views((96, 96), (4.5, -2.25), 0)
    moving[:9, :9] = np.nan

    assert find_shift(reference[None], moving[None]).offset == pytest.approx((0, 4.5, -2.25), abs=0.1)
