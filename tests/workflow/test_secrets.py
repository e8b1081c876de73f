import logging
import traceback

import pytest

from bioimageflow_nb import BindingError, Workflow, provenance, tool
from bioimageflow_nb.cli import main
from bioimageflow_nb.tools import Generate, SaveTable
from bioimageflow_nb.widgets import ParameterForm
from bioimageflow_nb.widgets.static.value_text import python_line

URL = "https://ada:SESAME-url@host/a.tif?token=SESAME-query"
PASSWORD = "SESAME-typed"


@tool
def length(number: int, url: str, password: str = "") -> int:
    if number < 0:
        raise ConnectionError(f"{url} refused {password}")
    return len(url + password)


def build(store, numbers=(1,), **inputs):
    with Workflow(store) as wf:
        length(number=Generate()(column_name="n", values=list(numbers))["n"], **inputs, name="node")
    return wf, wf.nodes["node"]


def test_no_view_shows_a_secret(tmp_path):
    wf, node = build(tmp_path / "store", url=URL, password=PASSWORD)
    saved = SaveTable()(node, path=tmp_path / "t.csv")
    assert saved.compute()["length"].tolist() == [len(URL + PASSWORD)]
    made = provenance(tmp_path / "t.csv", wf.storage_path)
    node.update(url=URL + "2")

    views = [wf._repr_html_(), node._repr_html_(), repr(wf.plan()), python_line(node), repr(made), repr(made.to_dict())]
    views.append(repr(ParameterForm(node)))

    assert [each for each in views if "SESAME" in each] == []
    assert "https://***@host/a.tif" in node._repr_html_()
    assert wf.plan()["node"].reason.startswith("url: ")
    assert node.compute()["length"].tolist() == [len(URL + PASSWORD) + 1]


def test_a_report_of_a_failure_shows_no_secret(tmp_path):
    wf, _ = build(tmp_path / "store", [1, -1], url=URL, password=PASSWORD)
    with wf:
        Generate()(column_name="url", values=[URL])
    with pytest.warns(UserWarning, match="1 row failed"):
        wf.compute(on_error="continue")

    page = wf.report(tmp_path / "report.html").read_text(encoding="utf-8")

    assert "https://***@host/a.tif?*** refused ***" in page
    assert "SESAME" not in page


def test_a_refused_value_is_not_repeated(tmp_path):
    with pytest.raises(BindingError, match=r"cannot be \['https://\*\*\*@host") as caught:
        build(tmp_path, url=[URL.replace("SESAME", "SESAME" * 30)])

    assert "SESAME" not in str(caught.value)


@pytest.mark.parametrize("inputs", [{"url": URL}, {"url": "", "password": PASSWORD}, {"url": "SESAME-variable"}])
def test_a_workflow_that_holds_a_secret_is_not_exported(tmp_path, monkeypatch, inputs):
    monkeypatch.setenv("LAB_KEY", "SESAME-variable")
    wf, _ = build(tmp_path / "store", **inputs)

    with pytest.raises(ValueError, match=r"Node 'node' holds a password .* Make it an input") as caught:
        wf.export(tmp_path / "flow.json")

    assert "SESAME" not in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_the_command_prints_no_secret(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flow.py").write_text(f"""
from bioimageflow_nb import Workflow, tool

@tool
def fetch(url: str) -> int:
    raise ConnectionError(url)

def build_workflow():
    with Workflow("store") as wf:
        fetch(url=wf.input("url", str, default={URL!r}))
    return wf
""")
    assert main(["run", "flow.py", "--quiet", "--traceback"]) == 1
    assert main(["run", "flow.py", "--quiet", "--keep-going"]) == 3
    with pytest.raises(SystemExit):
        main(["run", "flow.py", "--help"])

    printed = "".join(capsys.readouterr())
    assert printed.count("https://***@host") >= 3
    assert "SESAME" not in printed


@pytest.mark.parametrize("job_type", ["local", "subprocess"])
def test_no_file_log_or_error_of_a_run_holds_a_secret(tmp_path, caplog, job_type):
    wf, node = build(tmp_path / "store", url=URL, password=PASSWORD)
    node.run_on(job_type).compute()
    node.update(url=URL.replace("SESAME-url", "SESAME-new"))
    assert not wf.plan()["node"].cached
    wf, node = build(tmp_path / "store", [1, -1], url=URL, password=PASSWORD)
    with caplog.at_level(logging.DEBUG, "bioimageflow"), pytest.raises(ConnectionError) as caught:
        wf.compute()

    texts = [repr(node), caplog.text, wf.failures.to_csv(), "".join(traceback.format_exception(caught.value))]
    assert [text for text in texts if "SESAME" in text] == []
    assert [path for path in tmp_path.rglob("*") if path.is_file() and b"SESAME" in path.read_bytes()] == []
