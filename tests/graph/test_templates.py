import re
from pathlib import Path

import pytest

from bioimageflow_nb import IOModel, ProcessingTool, Template, Workflow
from bioimageflow_nb.graph.errors import TemplateError
from bioimageflow_nb.tools import Files
from tests.toys import calls_of, generated


def writer(default, kind=Path):
    class Write(ProcessingTool):
        class Inputs(IOModel):
            image: Path = Path("absent.tif")
            text: str = "x"
            sigma: float = 2.0

        Outputs = type(
            "Outputs", (IOModel,), {"__annotations__": {"out": kind}} | ({"out": default} if default else {})
        )

        def process_row(self, arguments):
            arguments.out.write_text(arguments.text)
            return self.Outputs(out=arguments.out)

    return Write()


def names(node):
    return [Path(path).as_posix().rpartition("/assets/")[2] for path in node.compute()["out"]]


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("{image.base}_mask.png", "cell_mask.png"),
        ("{image.stem}_mask{ext}", "cell.ome_mask.tif"),
        ("{image.base}_mask{ext}", "cell_mask.tif"),
        ("{image.name}|{image.ext}|{image.exts}", "cell.ome.tif_.tif_.ome.tif"),
        ("{node_name}_{row_index}", "write_day1_cell.ome.tif"),
        ("s{sigma}_{sigma:.2f}.png", "s2.0_2.00.png"),
        ("masks/{column:stem}.png", "masks/cell.png"),
        (None, "write_day1_cell.ome.tif.tif"),
    ],
)
def test_variables_are_filled_in(tmp_path, pattern, name):
    (tmp_path / "data/day1").mkdir(parents=True)
    (tmp_path / "data/day1/cell.ome.tif").touch()
    with Workflow(tmp_path / "store"):
        files = Files()(path=tmp_path / "data", recursive=True)

    assert names(writer(pattern and Template(pattern))(image=files["path"], name="write")) == [name]


def test_a_timestamp_is_in_the_name_and_not_in_the_key(tmp_path, monkeypatch):
    node = writer(Template("model_{timestamp}"))(text=generated(tmp_path, "a")[1])
    (name,) = names(node)
    monkeypatch.setattr("time.strftime", lambda *_: "later")

    assert re.fullmatch(r"model_\d{8}_\d{6}", name)
    assert names(node) == [name]


@pytest.mark.parametrize("pattern", ["{text}", "{text}/{text}.tif"])
def test_no_value_leaves_the_folder_or_shares_a_file(tmp_path, pattern):
    texts = ["..", "../../up", str(tmp_path / "absolute"), "", "a:b", "a_b", "A_B", "é" * 300, "é" * 301, "a\0b"]

    paths = [Path(path) for path in writer(Template(pattern))(text=generated(tmp_path, texts)[1]).compute()["out"]]

    assert [path.read_text() for path in paths] == texts
    assert {path.resolve().parents[pattern.count("/")].name for path in paths} == {"assets"}
    assert len({str(path).casefold() for path in paths}) == len(texts)


def test_rows_with_one_name_keep_its_suffixes_also_when_added_later(tmp_path):
    _, column = generated(tmp_path, "ab")
    node = writer(Template("mask.ome.tif"))(text=column)
    calls_of(node)

    column.node.update(values=list("abc"))

    assert len(set(names(node))) == 3
    assert all(name.endswith(".ome.tif") for name in names(node))


@pytest.mark.parametrize(
    ("default", "kind", "message"),
    [
        (Template("{imgae.stem}"), Path, "unknown variable 'imgae'. Did you mean: image"),
        (Template("{sigma.stem}"), Path, "Only a path input has"),
        (Template("{image.stem"), Path, "cannot be read"),
        (Template("../a.tif"), Path, "inside the node's own folder"),
        (Template("/a.tif"), Path, "inside the node's own folder"),
        (Template("a.tif"), str, "Only a Path can have a Template"),
        ("{image.stem}.tif", Path, r"must be written Template\("),
        (Path("{image.stem}.tif"), Path, r"must be written Template\("),
    ],
)
def test_a_faulty_template_is_refused_when_the_node_is_made(default, kind, message):
    with pytest.raises(TemplateError, match=message):
        writer(default, kind)()


def test_an_unknown_column_is_named(tmp_path):
    with pytest.raises(TemplateError, match=r"needs the column 'valeu'. Did you mean: value"):
        writer(Template("{column:valeu}"))(text=generated(tmp_path, "a")[1]).compute()
