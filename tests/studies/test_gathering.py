"""Many images to one, as a user writes it."""

import weakref

import numpy as np
import tifffile

from bioimageflow_nb import Image, Mask, Model, Workflow, open_source, tool
from bioimageflow_nb.tools import ColumnRegex, Files, FilterRows, GroupRows, Threshold


def read(paths):
    return [open_source(path)[...] for path in paths]


def test_a_flat_field_for_each_plate(tmp_path):
    random = np.random.default_rng(0)
    images = {f"{plate}_{site}": random.integers(1, 999, (6, 8), "uint16") for plate in ("p1", "p2") for site in "abc"}
    for name, image in images.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", image)

    @tool
    def flat_field(images: list[Image]) -> Image:
        return sum(image.astype(float) for image in images) / len(images)

    @tool
    def divide(image: Image, flat: Image) -> Image:
        return image / flat

    with Workflow(tmp_path / "store") as wf:
        sites = ColumnRegex()(Files()(path=tmp_path, pattern="*.tif"), column_name="stem", regex=r"(?P<plate>p\d)")
        flat = flat_field(images=GroupRows()(sites, by="plate")["path"], name="flat")
        even = divide(image=sites["path"], flat=flat["image"], name="even")

    def expected():
        return [image / np.mean([images[name[:3] + site] for site in "abc"], 0) for name, image in images.items()]

    before = wf.compute(even)["image"]
    np.testing.assert_allclose(read(before), expected(), rtol=1e-6)

    images["p2_b"] = images["p2_b"] * 2
    tifffile.imwrite(tmp_path / "p2_b.tif", images["p2_b"])
    assert [(wf.plan()[name].rows_cached, wf.plan()[name].rows_total) for name in ("flat", "even")] == [(1, 2), (3, 6)]
    after = wf.compute(even)["image"]
    np.testing.assert_allclose(read(after), expected(), rtol=1e-6)
    assert (before == after).tolist() == [True] * 3 + [False] * 3


def test_a_classifier_that_is_trained_on_three_images_and_applied_to_all(tmp_path):
    random = np.random.default_rng(0)
    truths = random.random((5, 12, 12)) < 0.3
    for number, truth in enumerate(truths):
        tifffile.imwrite(
            tmp_path / f"{number}.tif", (truth * 100 + random.integers(0, 20, truth.shape)).astype("uint8")
        )

    @tool
    def train(images: list[Image], masks: list[Mask]) -> Model:
        means = [(image[~mask].mean(), image[mask].mean()) for image, mask in zip(images, masks, strict=True)]
        return np.mean(means, axis=0)

    @tool
    def classify(image: Image, model: Model) -> Mask:
        return abs(image - model[1]) < abs(image - model[0])

    with Workflow(tmp_path / "store") as wf:
        files = Files()(path=tmp_path, pattern="*.tif")
        three = FilterRows()(files, column_name="stem", values=["0", "2", "3"])
        examples = GroupRows()(three, Threshold()(image=three["path"]))
        masks = classify(image=files["path"], model=train(images=examples["path"], masks=examples["mask"])["model"])

    np.testing.assert_array_equal(np.array(read(wf.compute(masks)["mask"])) != 0, truths)


def test_a_gather_over_5000_images_holds_few_at_a_time(tmp_path):
    tifffile.imwrite(tmp_path / "one.tif", np.ones((2, 2), "uint8"))
    (folder := tmp_path / "images").mkdir()
    for number in range(5000):
        (folder / f"{number}.tif").write_bytes((tmp_path / "one.tif").read_bytes())

    @tool
    def survey(images: list[Image]) -> tuple[int, int]:
        total, most, alive = 0, 0, weakref.WeakValueDictionary()
        for number, image in enumerate(images):
            alive[number] = image
            total, most = total + int(image.sum()), max(most, len(alive))
        return total, most

    with Workflow(tmp_path / "store") as wf:
        node = survey(images=GroupRows()(Files()(path=folder))["path"])

    total, most = wf.compute(node)["survey"].item()
    assert total == 5000 * 4
    assert most <= 3
