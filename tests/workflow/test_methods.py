import inspect
import re
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
import tifffile

from bioimageflow_nb import Image, ProcessingTool, Workflow, provenance, tool, tools
from bioimageflow_nb.core.model import fields_of
from bioimageflow_nb.tools import (
    Collect,
    Files,
    FilterRows,
    GaussianSmooth,
    LabelObjects,
    MeasureObjects,
    SaveTable,
    SubtractObjects,
    Threshold,
)
from bioimageflow_nb.tools.methods.citations import CITATIONS
from bioimageflow_nb.workflow.methods.software import CITATIONS as SOFTWARE_CITATIONS

BUILT_IN = [each for each in map(vars(tools).get, tools.__all__) if hasattr(each, "Inputs")]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "secret project").mkdir()
    for number in range(3):
        image = np.zeros((24, 24), "uint8")
        image[2:8, 2:8] = image[14:18, 14 + number : 18] = 200
        tifffile.imwrite(folder / f"{number}.tif", image)
    return folder


@pytest.fixture
def wf(folder, tmp_path):
    with Workflow(tmp_path / "results") as wf:
        raw = Files()(path=folder, name="raw")
        smooth = GaussianSmooth()(image=raw["path"], sigma=0.5, name="smooth")
        mask = Threshold()(image=smooth["image"], method="li", name="mask")
        nuclei = LabelObjects()(mask=mask["mask"], connectivity=1, name="nuclei")
        MeasureObjects()(labels=nuclei["labels"], image=raw["path"], name="cells")
    return wf


def test_the_paragraph_tells_steps_parameters_versions_and_only_the_works_that_were_used(wf, tmp_path):
    with wf:
        large = FilterRows()(wf.nodes["cells"], column_name="area", min=45)
        SaveTable()(large, path=tmp_path / "cells.csv")
    wf.compute()

    methods = wf.methods()

    assert "".join(methods.paragraph.partition("Python 3.")[:2]) == (
        "The input was 3 files. The original images were smoothed with a Gaussian filter (σ = 0.5 pixels). "
        "The resulting images were thresholded by the minimum cross-entropy method (Li and Tam, 1998), "
        "with one level for each image, stack or movie, "
        "keeping the bright pixels. Connected regions in the resulting masks were taken as objects (connectivity = 1). "
        "The size, position and shape of the resulting objects were measured, and their intensity in the original "
        "images. Of the table, the rows whose area was at least 45 were kept, which left 3. The analysis was run with "
        f"bioimageflow-nb {version('bioimageflow-nb')} in Python 3."
    )
    for name, package in {"NumPy": "numpy", "bioimage-cpp": "bioimage-cpp", "pandas": "pandas"}.items():
        assert f"{name} {version(package)}" in methods.paragraph
    cited = re.findall(r"\((?:\D[^()]*), (\d{4})\)", methods.paragraph)
    assert sorted(cited) == sorted(re.search(r"\((\d{4})\)", each)[1] for each in methods.references)
    assert "Otsu" not in methods
    assert "secret project" not in methods
    assert methods.parameters["nuclei"] == {"connectivity": 1, "min_size": 0}


def test_provenance_names_a_package_that_the_tool_imported_as_it_ran(wf):
    made = provenance(wf.compute("nuclei")["labels"].iloc[0])

    assert made.steps["nuclei"].versions["bioimage_cpp"] == version("bioimage-cpp")


def test_only_what_ran_is_told(wf):
    with pytest.raises(ValueError, match="nothing has yet"):
        wf.methods()
    wf.compute("mask")

    assert "thresholded" in wf.methods()
    assert "Connected" not in wf.methods()
    assert "thresholded" not in wf.methods("smooth")
    with pytest.raises(ValueError, match="'cells' has no result"):
        wf.methods("cells")


def test_a_result_is_never_described_by_a_parameter_that_it_was_not_made_with(wf):
    wf.compute()
    wf.nodes["smooth"].update(sigma=1.5)
    with pytest.raises(ValueError, match=r"'smooth' has changed since it ran \(sigma: 0.5 → 1.5\)"):
        wf.methods()

    wf.compute("smooth")
    with pytest.raises(ValueError, match=r"'mask' has changed since it ran \(it has new inputs\)"):
        wf.methods()
    assert "σ = 1.5 pixels" in wf.methods("smooth")

    wf.compute()
    wf.clean()
    assert "σ = 1.5 pixels" in wf.methods()


def test_the_versions_are_those_of_the_run_and_not_of_today(wf, monkeypatch):
    with monkeypatch.context() as then:
        then.setattr("bioimageflow_nb.engine.nodes.job.distribution_version", lambda _: "0.0.7")
        then.setattr("bioimageflow_nb.engine.nodes.software.PYTHON", "3.11")
        wf.compute("smooth")

    assert "bioimageflow-nb 0.0.7 in Python 3.11" in wf.methods()


def test_images_that_failed_are_counted(wf, folder):
    (folder / "1.tif").write_bytes(b"no image")
    with pytest.warns(UserWarning):  # noqa: PT030
        wf.compute(on_error="continue")

    assert "pixels). This failed for 1 of 3 inputs, which were left out. The resulting" in wf.methods()
    assert wf.methods().count("failed") == 1
    assert "were measured" in wf.methods()


def test_steps_are_numbered_where_one_must_name_an_earlier_one(wf):
    with wf:
        bright = Threshold()(image=wf.nodes["raw"]["path"], value=150)
        rims = SubtractObjects()(labels=wf.nodes["nuclei"]["labels"], inner=bright["mask"])
    wf.compute(rims)

    text = wf.methods()

    assert "(4) Connected regions" in text
    assert "(5) The original images were thresholded at an intensity of 150" in text
    assert "(6) The resulting masks were cut out of the objects of step 4." in text
    assert "Otsu" not in text


def test_a_column_of_stacked_tables_is_told_by_all_its_steps(wf):
    with wf:
        fixed = Threshold()(image=wf.nodes["raw"]["path"], value=150)
        filled = tools.FillHoles()(mask=tools.Concat()(wf.nodes["mask"], fixed)["mask"])
    wf.compute(filled)

    assert "(5) Holes in the masks of steps 3 and 4 were filled." in wf.methods()


def test_another_workflow_in_the_store_is_not_taken_for_this_one(wf, folder):
    wf.compute()
    with Workflow(wf.storage_path, name="other") as other:
        Files()(path=folder, name="raw")

    with pytest.raises(ValueError, match="nothing has yet"):
        other.methods()


def brightest(image: Image, scale: float = 2.0, note: str = "<b>{x}") -> float:
    """The {top} value."""
    return float(image.max()) * scale


def test_a_users_tool_is_told_by_its_docstring_or_its_own_text_and_rewording_runs_nothing(folder, tmp_path):
    def run(step):
        with Workflow(tmp_path / "results") as wf:
            step(image=Files()(path=folder)["path"], channel=0, name="top")
        was_cached = wf.plan()["top"].cached
        wf.compute()
        return was_cached, wf.methods()

    _, plain = run(tool(brightest))
    text, citations = "The peak of {image} was scaled by {scale:.1f} (A, 1).", {"A, 1": "A (1).", "B, 2": "B (2)."}
    was_cached, worded = run(tool(methods_text=text, citations=citations)(brightest))

    assert "with brightest (our own code), which is described as “The {top} value” (scale = 2; note = <b>{x})." in plain
    assert "<b>" not in plain._repr_html_()
    assert "The peak of the original images (first channel) was scaled by 2.0 (A, 1). The analysis" in worded
    assert "A (1)." in worded.references
    assert "B (2)." not in worded
    assert was_cached
    with pytest.raises(ValueError, match="methods_text of brightest has a placeholder"):
        run(tool(methods_text="Of {picture}.")(brightest))


def test_a_channel_that_a_tool_declares_itself_is_given_as_it_was_typed(folder, tmp_path):
    @tool
    def peak(image: Image, channel: int) -> float:
        return float(np.atleast_3d(image)[..., channel - 1].max())

    with Workflow(tmp_path / "results") as wf:
        peak(image=Files()(path=folder)["path"], channel=1)
    wf.compute()

    assert "The original images were processed with peak (our own code) (channel = 1)." in wf.methods()


def test_a_column_of_a_merge_is_told_as_that_of_the_table_which_kept_its_name(folder, tmp_path):
    files = pd.DataFrame({"image": sorted(map(str, folder.iterdir()))})
    with Workflow(tmp_path / "results") as wf:
        raw = Collect()(wf.input("files", kind="dataframe"))
        both = Collect()(raw, GaussianSmooth()(image=raw["image"], sigma=0.5))
        mask = Threshold()(image=both["image"], value=150)
    wf.compute(inputs={"files": files})

    assert list(wf.peek(both, inputs={"files": files})["image"]) == list(files["image"])
    assert "The original images were thresholded" in wf.methods(mask, inputs={"files": files})


@tool
def halved(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(count=table["count"] / 2)


@pytest.mark.parametrize("is_rewritten", [True, False])
def test_a_column_is_told_by_the_last_step_that_changed_its_values(wf, is_rewritten):
    nuclei = wf.nodes["nuclei"]
    with wf:
        table = halved(nuclei) if is_rewritten else FilterRows()(nuclei, column_name="count", min=1)
        last = tool(brightest)(image=wf.nodes["raw"]["path"], scale=table["count"])
    wf.compute(last)

    assert ("the resulting “count” values" if is_rewritten else "the “count” values of step 4") in wf.methods(last)


def test_images_are_followed_through_a_new_name(wf):
    with wf:
        renamed = tools.SelectColumns()(wf.nodes["smooth"], rename={"image": "path"})
        mask = Threshold()(image=renamed["path"], value=150)
    wf.compute(mask)

    assert "The resulting images were thresholded" in wf.methods(mask)


def test_each_step_is_told_with_the_images_that_reached_it(wf):
    with wf:
        raw = wf.nodes["raw"]
        kept = [FilterRows()(raw, column_name="stem", values=[stem]) for stem in "01"]
        masks = [Threshold()(image=each["path"], value=150) for each in (*kept, raw)]
    wf.compute(*masks)

    paragraph = wf.methods(*masks).paragraph

    for stem in "01":
        [step] = re.findall(rf"\((\d)\) Of the table, the rows whose stem was among {stem} ", paragraph)
        assert f"The images that were kept in step {step} were thresholded" in paragraph
    assert "The original images were thresholded" in paragraph


def test_images_that_a_join_dropped_are_counted_and_its_warning_is_shown(wf, tmp_path):
    (tmp_path / "map.csv").write_text("filename,drug\n0.tif,a\n2.tif,b\n")
    with wf:
        known = tools.JoinOnColumn()(
            wf.nodes["raw"], tools.ReadTable()(path=tmp_path / "map.csv"), join_column="filename"
        )
        mask = Threshold()(image=known["path"], value=150)
    with pytest.warns(UserWarning, match="1.tif") as given:
        wf.compute(mask)

    methods = wf.methods(mask)

    assert "The input was 3 files. 2 of the original images were thresholded" in methods
    [warning] = methods.warnings
    assert warning.partition(": ")[2] in str(given[0].message)
    assert methods.endswith(warning)
    assert "warnings of the run" in methods._repr_html_()


def test_a_sweep_is_told_with_its_values_and_hand_work_with_its_amount(wf, tmp_path):
    (tmp_path / "notes").mkdir()
    with wf:
        sweep = tools.CrossJoin()(wf.nodes["raw"], tools.Generate()(column_name="sigma", values=[1.0, 2.5]))
        smooth = GaussianSmooth()(image=sweep["path"], sigma=sweep["sigma"])
        labels, image = wf.nodes["nuclei"]["labels"], wf.nodes["raw"]["path"]
        corrected = tools.CorrectLabels()(labels=labels, image=image, folder=tmp_path / "notes")
    wf.compute(smooth, corrected)

    assert wf.methods(smooth).startswith(
        "(1) The input was 3 files. (2) The values of sigma were 1 and 2.5. (3) The images of step 1 were smoothed "
        "with a Gaussian filter (σ = the “sigma” values of step 2)."
    )
    assert "were given 0 corrections by hand" in wf.methods(corrected)


def test_a_subclass_with_other_code_does_not_inherit_the_text(folder, tmp_path):
    class FirstRow(FilterRows):
        def transform(self, df, arguments):
            return pd.DataFrame(df[:1])

    with Workflow(tmp_path / "results") as wf:
        FirstRow()(Files()(path=folder), column_name="stem", values=["1"])
    wf.compute()

    assert "The table was processed with FirstRow (our own code)" in wf.methods()


def texts_of(built_in):
    """For a function, every text that is written in it."""
    text = built_in.methods_text
    return [text] if isinstance(text, str) else [each for each in text.__code__.co_consts if isinstance(each, str)]


@pytest.mark.parametrize("built_in", BUILT_IN)
def test_each_built_in_text_names_only_its_inputs_and_known_works(built_in):
    inputs = fields_of(built_in.Inputs).keys()
    outputs = fields_of(built_in.Outputs) if issubclass(built_in, ProcessingTool) else ()
    if callable(built_in.methods_text):
        assert inspect.signature(built_in.methods_text).parameters.keys() <= inputs
    for text in texts_of(built_in):
        assert set(re.findall(r"\{(\w+)", text)) <= {*inputs, *outputs, "table", "rows"}
        for year in re.finditer(r", (?:19|20)\d\d\b", text):
            assert any(text[: year.end()].endswith(short) for short in CITATIONS)


def test_each_reference_has_the_first_author_and_the_year_of_its_citation():
    for short, reference in (CITATIONS | SOFTWARE_CITATIONS).items():
        assert reference.startswith(re.split(r" et al\.| and |,", short)[0])
        assert f"({short[-4:]})" in reference
