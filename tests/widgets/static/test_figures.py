import base64
import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from bioimageflow_nb import IOModel, ProcessingTool, Template, Workflow
from bioimageflow_nb.core.disk.busy_files import remove_file
from bioimageflow_nb.tools import Generate
from bioimageflow_nb.widgets import TableView

COLOURS = {"red": [255, 0, 0], "blue": [0, 0, 255]}


class Paint(ProcessingTool):
    class Inputs(IOModel):
        colour: str

    class Outputs(IOModel):
        figure: Path = Template("{row_index}.png")

    def process_row(self, arguments):
        Figure((4, 3), facecolor=arguments.colour).savefig(arguments.figure, dpi=150)
        return self.Outputs(figure=arguments.figure)


@pytest.fixture
def painted(tmp_path):
    with Workflow(tmp_path / "results"):
        return Paint()(colour=Generate()(column_name="colour", values=list(COLOURS))["colour"])


@pytest.fixture
def colours_in(decode):
    def colours_in(html):
        found = re.findall(r'src="data:image/png;base64,([^"]+)" width="(\d+)" alt="Figure"', html)
        pictures = [decode(base64.b64decode(data)) for data, _ in found]
        assert all(width == "384" for _, width in found)  # Four inches on a screen.
        assert all(picture.shape == (450, 600, 3) for picture in pictures)
        return [np.unique(picture.reshape(-1, 3), axis=0).squeeze().tolist() for picture in pictures]

    return colours_in


def test_a_node_and_the_report_show_figures_once_they_are_stored(painted, colours_in, tmp_path):
    assert colours_in(painted._repr_html_()) == []

    painted.compute()

    assert colours_in(painted._repr_html_()) == list(COLOURS.values())
    assert colours_in(painted.workflow.report(tmp_path / "report.html").read_text("utf-8")) == list(COLOURS.values())


@pytest.mark.parametrize("of_node", [True, False])
def test_a_table_shows_the_figure_of_a_row_and_takes_it_for_no_image(painted, colours_in, showing, of_node):
    table = painted.compute()
    view = showing(TableView(painted if of_node else table))
    assert colours_in(view._still()) == [COLOURS["red"]]

    view.select(1)

    assert colours_in(view._still()) == [COLOURS["blue"]]
    assert view.viewer is None


def test_a_figure_that_is_gone_is_named(painted, showing):
    table = painted.compute()
    remove_file(table["figure"].iloc[0])

    assert "0.png cannot be shown" in showing(TableView(table))._still()
