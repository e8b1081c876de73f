"""A tool may declare that it writes a movie, and then write a file that does not name its axes."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
import tifffile

from bioimageflow_nb import Image, ImageSpec, IOModel, ProcessingTool, Template, Workflow, tool
from bioimageflow_nb import tools as t

REFUSAL = r"declares the axes TYX, .* taken for ZYX\. State them with ReadImage\(\)\(image=\.\.\., axes='TYX'\)"


def cell_in_five_frames(*layouts, named=None):
    class Paint(ProcessingTool):
        class Inputs(IOModel):
            named: str | None = None

        class Outputs(IOModel):
            labels: Annotated[Path, ImageSpec({"label"}, set(layouts))] = Template("labels.tif")

        def process_row(self, arguments):
            pixels = np.zeros((5, 20, 24), "uint16")
            pixels[:, 2:5, 3:7] = 2
            tifffile.imwrite(arguments.labels, pixels, metadata={"axes": arguments.named} if arguments.named else {})
            return self.Outputs(labels=arguments.labels)

    return Paint()(named=named)


@tool(per="frame")
def total(image: Image) -> int:
    return int(image.sum())


@tool(per="series")
def totals(images: list[Image]) -> int:
    return sum(int(image.sum()) for image in images)


@pytest.mark.parametrize("job_type", ["local", "subprocess"])
def test_a_declared_movie_is_not_measured_as_a_volume(tmp_path, job_type):
    with Workflow(tmp_path, job_type=job_type) as wf:
        cells = t.MeasureObjects()(labels=cell_in_five_frames("TYX")["labels"])

    with pytest.raises(ValueError, match=REFUSAL):
        wf.compute(cells)


def test_nor_is_it_one_in_a_worker_or_in_a_list(tmp_path):
    with Workflow(tmp_path, max_workers=2) as wf:
        movies = t.Concat()(cell_in_five_frames("TYX"), cell_in_five_frames("TYX"))
        nodes = total(image=movies["labels"]), totals(images=t.GroupRows()(movies)["labels"])

    for node in nodes:
        with pytest.raises(ValueError, match=REFUSAL):
            wf.compute(node)


@pytest.mark.parametrize(("stated", "areas"), [("TYX", [12] * 5), ("ZYX", [60])])
def test_stated_axes_settle_it(tmp_path, stated, areas):
    with Workflow(tmp_path) as wf:
        movie = t.ReadImage()(image=cell_in_five_frames("TYX")["labels"], axes=stated)
        cells = t.MeasureObjects()(labels=movie["image"])

    assert wf.compute(cells)["area"].tolist() == areas


@pytest.mark.parametrize(
    ("layouts", "named", "areas"),
    [(["TYX"], "TYX", [12] * 5), (["ZYX", "TYX"], None, [60]), ([], None, [60])],
    ids=["the file agrees", "it may be a volume", "nothing is declared"],
)
def test_no_statement_is_needed_where_nothing_conflicts(tmp_path, layouts, named, areas):
    with Workflow(tmp_path) as wf:
        cells = t.MeasureObjects()(labels=cell_in_five_frames(*layouts, named=named)["labels"])

    assert wf.compute(cells)["area"].tolist() == areas


def test_what_was_measured_as_a_volume_is_not_served_once_it_is_declared_a_movie(tmp_path):
    def measure(layout):
        with Workflow(tmp_path) as wf:
            cells = t.MeasureObjects()(labels=cell_in_five_frames(layout)["labels"])
        return wf.compute(cells)

    assert measure("ZYX")["area"].tolist() == [60]
    with pytest.raises(ValueError, match=REFUSAL):
        measure("TYX")
