import math

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, optimize, spatial, stats
from skimage import feature, graph, measure, segmentation

from bioimageflow_nb.blocks.morphology import whole_objects
from bioimageflow_nb.sources import WrapperSource, as_source
from bioimageflow_nb.tools.measuring.features import objects, texture
from bioimageflow_nb.tools.measuring.features import table as feature_table

ALL = "shape intensity texture radial colocalisation neighbours"
SHAPES = [(60, 70), (14, 26, 30)]


def scene(shape, seed=0, count=14):
    """Objects that touch each other and the border, with holes, dents and loose pieces; and two channels."""
    rng = np.random.default_rng(seed)
    nearest = spatial.KDTree(rng.random((count, len(shape))) * shape).query(np.moveaxis(np.indices(shape), 0, -1))[1]
    noise = ndimage.gaussian_filter(rng.normal(size=shape), 1.2)
    labels = np.where(noise > np.quantile(noise, 0.25), 3 * nearest + 2, 0)
    first, second = rng.integers(0, 256, (2, *shape), "uint8")
    return labels, {"a": first, "b": first // 2 + second // 4}


def ellipsoid(radii, spacing):
    axes = [np.arange(-r - 1.03, r + 1, step) / r for r, step in zip(radii, spacing, strict=True)]
    return (sum(each**2 for each in np.meshgrid(*axes, indexing="ij")) <= 1).astype("uint8")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_equal_scikit_image(features, shape, seed):
    labels, _ = scene(shape, seed)
    names = {"convex_area": "area_convex", "equivalent_diameter": "equivalent_diameter_area"}
    names |= {name: name for name in ["solidity", "extent", "euler_number"]}
    if len(shape) == 2:
        names |= {name: name for name in ["perimeter", "eccentricity", "orientation"]}
    expected = pd.DataFrame(measure.regionprops_table(labels, properties=names.values(), spacing=(0.5,) * len(shape)))

    table = features("shape", labels, spacing=(0.5,) * len(shape))

    for ours, theirs in names.items():
        values = np.degrees(expected[theirs]) if ours == "orientation" else expected[theirs]
        np.testing.assert_allclose(table[ours], values, err_msg=ours)


@pytest.mark.parametrize(("shape", "spacing"), [(SHAPES[0], (0.7, 0.2)), (SHAPES[1], (1.5, 0.25, 0.2))])
def test_radii_and_feret_diameters_in_pixels_that_are_not_square(features, shape, spacing):
    labels, _ = scene(shape)

    for row in features("shape", labels, spacing=spacing).itertuples():
        mask = np.pad(labels == row.label, 1)
        depth, points = ndimage.distance_transform_edt(mask, spacing)[mask], np.argwhere(mask) * spacing
        radii = row.mean_radius, row.median_radius, row.max_radius
        assert radii == pytest.approx((depth.mean(), np.median(depth), depth.max()), rel=1e-5)
        assert row.max_feret_diameter == pytest.approx(spatial.distance.pdist(points).max())
        if len(shape) == 2:
            widths = np.ptp(points @ spatial.ConvexHull(points).equations[:, :2].T, axis=0)
            assert row.min_feret_diameter == pytest.approx(widths.min())


def test_zernike_moments_equal_the_sums_of_the_polynomials(features):
    labels, channels = scene(SHAPES[0])

    for row in features("shape radial", labels, channels).itertuples():
        points = np.argwhere(labels == row.label) @ [1j, 1]
        fit = optimize.minimize(
            lambda circle: circle[2],
            [points.mean().real, points.mean().imag, 100],
            constraints={"type": "ineq", "fun": lambda c, points=points: c[2] - abs(points - c[0] - 1j * c[1])},
            tol=1e-12,
        )
        z = (points - fit.x[0] - 1j * fit.x[1]) / fit.x[2]
        coma = (10 * abs(z) ** 4 - 12 * abs(z) ** 2 + 3) * z
        assert row.zernike_0_0 == pytest.approx(len(z) / (math.pi * fit.x[2] ** 2), abs=1e-5)
        assert row.zernike_5_1 == pytest.approx(abs(coma.sum()) / (math.pi * fit.x[2] ** 2), abs=1e-5)
        assert row.radial_zernike_5_1_a == pytest.approx(
            abs((coma * channels["a"][labels == row.label]).mean()), abs=1e-3
        )


@pytest.mark.parametrize("spacing", [(0.2, 0.2, 0.2), (0.6, 0.2, 0.2)])
def test_solids_of_known_size(features, spacing):
    ball, egg = (
        features("shape", ellipsoid(radii, spacing), spacing=spacing).iloc[0] for radii in [(4, 4, 4), (3, 3, 6)]
    )
    eccentricity = math.sqrt(1 - (3 / 6) ** 2)

    assert (ball.area, ball.surface_area) == pytest.approx((4 / 3 * math.pi * 4**3, 4 * math.pi * 4**2), rel=0.01)
    assert (ball.sphericity, ball.equivalent_diameter, ball.max_feret_diameter) == pytest.approx((1, 8, 8), rel=0.01)
    assert egg.surface_area == pytest.approx(
        2 * math.pi * 9 * (1 + 2 * math.asin(eccentricity) / eccentricity), rel=0.02
    )
    assert egg.eccentricity == pytest.approx(eccentricity, rel=0.01)
    assert 12 - 2 * spacing[-1] < egg.max_feret_diameter <= 12  # It joins the centres of two voxels.


def test_a_cube_a_shell_and_a_ring(features):
    labels = np.zeros((30, 30, 50), "uint8")
    labels[:, :, :30], labels[:5, :5, 30:35], labels[:5, :5, 40:45] = 1, 2, 3
    labels[2, 2, 32] = labels[:5, 2, 42] = 0

    table = features("shape", labels)

    assert table["euler_number"].tolist() == [1, 2, 0]
    assert table["convex_area"].tolist() == [30**3, 125, 125]
    assert table["max_feret_diameter"][0] == pytest.approx(29 * math.sqrt(3))
    assert table["surface_area"][0] / (6 * 30**2) == pytest.approx(0.9, abs=0.02)  # As the manual says


def test_the_perimeter_in_pixels_that_are_not_square(features):
    assert features("shape", np.ones((5, 9), "uint8"), spacing=(3, 1))["perimeter"][0] == pytest.approx(40, rel=0.02)


@pytest.mark.parametrize("shape", SHAPES)
def test_intensities_and_colocalisation_equal_those_of_each_object_alone(features, shape):
    labels, channels = scene(shape)
    spacing, edges = (2, 0.5, 0.4)[-len(shape) :], segmentation.find_boundaries(labels, mode="inner")
    table = features("intensity colocalisation", labels, channels, spacing)

    def quantile(values, share):
        return np.interp(len(values) * share, np.arange(len(values)), np.sort(values))

    for row, region in zip(
        table.itertuples(), measure.regionprops(labels, channels["a"], spacing=spacing), strict=True
    ):
        mask = labels == row.label
        a, b, edge = channels["a"][mask], channels["b"][mask], channels["a"][mask & edges]
        assert (row.mean_intensity_a, row.std_intensity_a) == pytest.approx((a.mean(), a.std()))
        assert (row.lower_quartile_intensity_a, row.median_intensity_a) == (quantile(a, 0.25), quantile(a, 0.5))
        assert row.mad_intensity_a == quantile(abs(a - row.median_intensity_a), 0.5)
        assert (row.edge_sum_intensity_a, row.edge_std_intensity_a) == pytest.approx((edge.sum(), edge.std()))
        assert row.mass_displacement_a == pytest.approx(math.dist(region.centroid, region.centroid_weighted))
        assert row.pearson_a_b == pytest.approx(stats.pearsonr(a, b).statistic)
        bright = a * (a >= 0.15 * a.max())
        assert row.manders_a_b == pytest.approx(measure.manders_coloc_coeff(bright, b >= 0.15 * b.max()))


@pytest.mark.parametrize(
    ("shape", "spacing", "steps"), [(SHAPES[0], (1, 1), (2, 2)), (SHAPES[1], (2, 1, 1), (1, 2, 2))]
)
def test_texture_equals_scikit_image_in_each_direction(features, shape, spacing, steps):
    labels, channels = scene(shape, count=2)
    image = channels["a"] // 8
    row = features("texture", labels, {"": image}, spacing, texture_distance=2).iloc[0]
    names = {"contrast": "contrast", "angular_second_moment": "ASM", "inverse_difference_moment": "homogeneity"}
    names |= {"correlation": "correlation", "variance": "variance"}
    inside = set(map(tuple, np.argwhere(labels == row.label)))

    for number, direction in enumerate(texture.DIRECTIONS[len(shape)]):
        partners = {here: tuple(np.multiply(direction, steps) + here) for here in inside}
        pairs = np.array([(image[here], image[there]) for here, there in partners.items() if there in inside])
        matrix = feature.graycomatrix(pairs, [1], [0], 32, symmetric=True, normed=True)
        for ours, theirs in names.items():
            assert row[f"texture_{ours}_{number:02}"] == pytest.approx(feature.graycoprops(matrix, theirs).item())
        assert row[f"texture_entropy_{number:02}"] == pytest.approx(stats.entropy(matrix.ravel(), base=2))
    assert len(set(texture.DIRECTIONS[len(shape)])) == 3 ** len(shape) // 2


def test_the_grey_levels_of_each_type(features):
    labels, channels = scene(SHAPES[0])
    image = channels["a"]

    def textures(image, **settings):
        return features("texture", labels, {"": image}, **settings).filter(like="texture")

    pd.testing.assert_frame_equal(textures(image * np.uint16(257)), textures(image))
    pd.testing.assert_frame_equal(textures(image / 255, texture_range=(0, 1)), textures(image))
    pd.testing.assert_frame_equal(textures(image * 4.0 - 70), textures(image * 1.0))
    assert (textures(image * 1.0)["texture_contrast_00"] > 1000).all()


def test_the_rings_of_a_ball_with_a_bright_core(features):
    ball = ellipsoid((16, 16, 16), (1, 1, 1))
    core = ndimage.distance_transform_edt(ball) > 13

    row = features("radial", ball, {"even": ball, "core": core}).iloc[0]

    assert row.filter(regex="^radial_fraction.*core").tolist() == [1, 0, 0, 0]
    assert row.filter(regex="mean_fraction.*even").tolist() == pytest.approx([1] * 4)
    assert row.filter(regex="^radial_fraction.*even").cumsum().tolist() == pytest.approx(
        [1 / 64, 1 / 8, 27 / 64, 1], abs=0.07
    )
    assert row.filter(regex="cv.*even").tolist() == [0] * 4


@pytest.mark.parametrize("shape", SHAPES)
def test_neighbours_equal_those_of_the_adjacency_graph(features, shape):
    labels, _ = scene(shape)
    touching, table = graph.RAG(labels, connectivity=1), features("neighbours", labels, spacing=(0.5,) * len(shape))
    distances = np.sort(spatial.distance.squareform(spatial.distance.pdist(table.filter(like="centroid"))))

    assert table["neighbour_count"].tolist() == [len(set(touching[label]) - {0}) for label in table["label"]]
    np.testing.assert_allclose(table[["nearest_distance", "second_nearest_distance"]], distances[:, 1:3])
    for row in table.itertuples():
        own, cube = labels == row.label, np.ones((3,) * len(shape))
        rim = own & ~ndimage.binary_erosion(own, cube)
        assert row.percent_touching == pytest.approx(
            100 * ndimage.binary_dilation((labels > 0) & ~own, cube)[rim].mean()
        )


@pytest.mark.parametrize(
    ("shape", "block_shape"), [(SHAPES[0], (7, 16)), (SHAPES[0], (60, 33)), (SHAPES[1], (3, 11, 8))]
)
def test_blocks_regions_and_batches_change_nothing(features, monkeypatch, shape, block_shape):
    labels, channels = scene(shape, count=8)
    labels = np.where(labels > 0, labels.astype("uint64") + 2**63, 0).astype("uint64")
    channels["b"] = np.sqrt(channels["b"], dtype="float32")
    spacing = (0.9, 0.3, 0.25)[-len(shape) :]
    whole = features(ALL, labels, channels, spacing)
    monkeypatch.setattr(objects, "_BATCH_PIXELS", 900)
    monkeypatch.setattr(whole_objects, "_REGION_VOXELS", 1500)

    pd.testing.assert_frame_equal(features(ALL, labels, channels, spacing, block_shape), whole, rtol=1e-12, atol=1e-12)


def test_an_object_past_the_limit_is_refused_by_name(features, monkeypatch):
    monkeypatch.setattr(whole_objects, "_LARGEST_BOX", 8)

    with pytest.raises(ValueError, match=r"up to 8 pixels, but object 5 spans \(3, 3\).*FilterObjects"):
        features("shape", np.diag([5, 2, 5]))
    monkeypatch.setattr(feature_table, "_LARGEST_OBJECT", 3)
    with pytest.raises(ValueError, match=r"up to 3 pixels, but object 6 has 4\. .*FilterObjects"):
        features("shape", np.full((2, 2), 6), spacing=(0.1, 0.3))


@pytest.mark.parametrize("block_shape", [None, (20, 20)])
def test_a_channel_is_read_once_and_only_around_the_objects(block_shape):
    labels, reads = np.zeros((40, 40), "uint8"), np.zeros((40, 40), int)
    labels[2:8, 2:8], labels[16:25, 16:25] = 1, 2

    class Counted(WrapperSource):
        def _getitem(self, roi):
            reads[roi] += 1
            return self.source[roi]

    request, channels = feature_table.Request(ALL.split(), (1, 1)), {"_a": Counted(labels), "_b": as_source(labels)}
    feature_table.measure_features(as_source(labels), channels, request, {"block_shape": block_shape})

    assert (reads[1:26, 1:26] == 1).all()
    assert reads.sum() == 25 * 25


@pytest.mark.parametrize("ndim", [2, 3])
def test_an_object_of_one_pixel(features, ndim):
    dot = np.pad(np.ones((1,) * ndim, "uint8"), 1)

    row = features(ALL, dot, {"a": dot * 7, "b": dot * 9}).iloc[0]

    undefined = row.filter(regex="^texture|^zernike|^form_factor|^pearson|nearest|(mean_fraction|cv)_[234]of4")
    assert undefined.isna().all()
    assert np.isfinite(row.drop(undefined.index)).all()
    assert row[["solidity", "euler_number", "max_radius", "manders_a_b", "radial_fraction_1of4_a"]].tolist() == [1] * 5
    assert row[["eccentricity", "max_feret_diameter", "mad_intensity_a", "neighbour_count"]].tolist() == [0] * 4
    assert row[["median_intensity_a", "upper_quartile_intensity_a", "edge_mean_intensity_a"]].tolist() == [7] * 3


@pytest.mark.parametrize("value", [np.uint8(0), np.uint16(900), 0.1])
def test_a_constant_object(features, value):
    labels = np.pad(np.ones((11, 13), "uint8"), 1)

    row = features(ALL, labels, {"a": np.full(labels.shape, value), "b": np.indices(labels.shape)[0]}).iloc[0]

    assert np.isnan(row["pearson_a_b"])
    assert row.filter(regex="(contrast|entropy|info_measure.|texture_variance)_0._a|mad_intensity_a").eq(0).all()
    assert row.filter(regex="(correlation|second_moment|difference_moment)_0._a").eq(1).all()
    np.testing.assert_equal(row["mass_displacement_a"], 0 if value else np.nan)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_not_finite_spoils_only_its_own_object_and_channel(features, bad):
    labels, channels = scene(SHAPES[0])
    channels["a"] = channels["a"].astype(float)
    expected = features(ALL, labels, channels)
    channels["a"][labels == 0] = channels["a"][tuple(np.argwhere(labels == 2)[5])] = bad

    table = features(ALL, labels, channels)

    spoilt = table.filter(regex="_a($|_b$)").columns
    defaults = [f"{name}_intensity_a" for name in ("mean", "min", "max", "std", "sum")]
    assert table.loc[0, spoilt if np.isnan(bad) else spoilt.drop(defaults)].isna().all()
    pd.testing.assert_frame_equal(table.drop(columns=spoilt), expected.drop(columns=spoilt))
    pd.testing.assert_frame_equal(table[1:], expected[1:])


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (6, 7), (2, 1, 5), (4, 4, 4)])
def test_noise_lines_and_full_or_empty_images_give_the_same_columns_and_no_infinity(features, shape):
    rng = np.random.default_rng(0)
    channels = dict(zip("ab", rng.normal(size=(2, *shape)), strict=True))
    every = [np.zeros(shape, int), np.ones(shape, bool), rng.integers(-2, 4, shape)]
    tables = [features(ALL, labels, channels) for labels in every]

    for labels, table in zip(every, tables, strict=True):
        assert table["label"].tolist() == sorted(set(labels.ravel()) - {0})
        assert table.dtypes.equals(tables[0].dtypes)
        assert not np.isinf(table).any(axis=None)
        assert table["solidity"].between(0, 1).all()
