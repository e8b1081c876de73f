import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from bioimageflow_nb import Workflow, samples
from bioimageflow_nb.cli import main
from tests.abilities import needs_signals

PIPELINE = """
import time
from pathlib import Path
from bioimageflow_nb import Workflow, tool
from bioimageflow_nb.tools import Files, SaveTable

@tool
def times(path: Path, factor: int) -> int:
    if path.read_text() == "wait":
        print("waiting", flush=True)
        time.sleep(60)
    return int(path.read_text()) * factor

def build_workflow():
    with Workflow("store") as wf:
        files = Files()(path=wf.input("folder", Path), name="files")
        SaveTable()(times(files["path"], factor=wf.input("workers", int, default=2)), path="table.csv")
    return wf
"""
ECHO = """
from typing import Literal
from bioimageflow_nb import Workflow, tool

@tool
def echo(value: TYPE) -> int:
    print(repr(value))
    return 0

def build_workflow():
    with Workflow("store") as wf:
        echo(value=wf.input("value"))
    return wf
"""
DOSES = """
from bioimageflow_nb import Workflow
from bioimageflow_nb.tools import SaveTable

def build_workflow():
    with Workflow("store") as wf:
        SaveTable()(wf.input("doses", kind="dataframe"), path="table.csv")
    return wf
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pipeline.py").write_text(PIPELINE)
    Path("data").mkdir()
    Path("data/a.txt").write_text("1")
    Path("data/b.txt").write_text("2")


def command(line):
    return main(shlex.split(line.replace(os.sep, "/")))


def saved():
    return pd.read_csv("table.csv").iloc[:, -1].tolist()


@pytest.mark.parametrize("file", ["pipeline.py", "saved.json"])
def test_plan_run_and_clean(file, capsys):
    Workflow.from_python("pipeline.py").export("saved.json")
    given = f"{file} --folder data --results elsewhere"

    assert command(f"plan {given} --check") == 4
    assert not Path("elsewhere").exists()
    assert (command(f"run {given} --workers 2"), saved()) == (0, [2, 4])
    assert "2/2" in capsys.readouterr().err
    assert (command(f"run {given} --input-workers 5 --quiet"), saved()) == (0, [5, 10])
    assert capsys.readouterr() == ("", "")
    for option, verb in (("--dry-run", "Would free"), ("", "Freed")):
        assert command(f"clean {given} --input-workers 5 {option}") == 0
        assert re.match(f"{verb} .*rows: 2, runs: 1", capsys.readouterr().out)
    assert command(f"plan {given} --input-workers 5 --check") == 0
    assert not Path("store").exists()


def test_the_exit_status_tells_a_failure_from_an_incomplete_result(capsys):
    Path("data/a.txt").write_text("text")

    assert command("run pipeline.py --folder data --quiet") == 1
    assert re.search("row 'a.txt'.*\n.*With --keep-going", capsys.readouterr().err)
    assert (command("run pipeline.py --folder data --quiet --keep-going"), saved()) == (3, [4])
    assert capsys.readouterr().err.startswith("Failed: a.txt in times_1: ValueError")
    assert command("run absent.json") == 1


def test_rows_that_fail_alike_share_a_line(capsys):
    for name in "ab":
        Path(f"data/{name}.txt").write_text("text")

    assert command("run pipeline.py --folder data --quiet --keep-going") == 3
    assert re.findall("Failed: (.*) in times_1", capsys.readouterr().err) == ["a.txt, b.txt"]


def test_the_bar_of_a_failed_node_ends_before_the_error(capsys):
    Path("data/b.txt").write_text("text")

    assert command("run pipeline.py --folder data") == 1
    assert re.search(r"times_1 .* 1/2 \[[\d:]+\], failed *\nValueError", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run pipeline.py --fold data", "run: error: unrecognized arguments: --fold data"),
        ("run --quiet pipeline.py", "FILE must come before"),
        ("run --folder data pipeline.py", "FILE must come before"),
        ("plan", "required: FILE"),
        ("demo a.tif b.tif", "demo: error: unrecognized arguments: b.tif"),
    ],
)
def test_a_wrong_option_exits_with_2(line, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        command(line)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run pipeline", r"no file .*pipeline\. FILE is"),
        ("clean data", "data is a folder"),
        ("run analysis.ipynb", r"is a notebook\. .*wf\.export"),
        ("run pipeline.py --quiet", r"No value was given for --folder\.$"),
        ("run pipeline.py --quiet --folder dtaa", "^MissingPathError: There is no folder"),
        ("tutorials pipeline.py", "is a file"),
    ],
)
def test_a_slip_is_named(line, message, capsys):
    Path("analysis.ipynb").write_text('{"cells": []}')

    assert command(line) == 1
    assert re.search(message, capsys.readouterr().err)


def test_no_command_lists_the_commands(capsys):
    with pytest.raises(SystemExit, match="0"):
        command("")
    assert "tutorials" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("annotation", "typed", "value"),
    [
        ("str", "[12]", "[12]"),
        ("str", '"2"', '"2"'),
        ("int | str", "0", 0),
        ("int | str", "DAPI", "DAPI"),
        ("Literal[1, 2]", "2", 2),
        ("float | list[float]", "[1, 2]", [1.0, 2.0]),
        ("float | None", "null", None),
        ("bool", "no", False),
    ],
)
def test_an_option_arrives_in_the_type_of_its_input(annotation, typed, value, capsys):
    Path("echo.py").write_text(ECHO.replace("TYPE", annotation))

    assert main(["run", "echo.py", "--quiet", "--value", typed]) == 0
    assert capsys.readouterr().out == f"{value!r}\n"


def test_a_table_is_read_as_a_spreadsheet_saves_it():
    Path("doses.py").write_text(DOSES)
    Path("doses.csv").write_text("plate;dose\n001;0,5\n002;1,5\n", encoding="utf-8-sig")

    assert command("run doses.py --doses doses.csv") == 0
    assert Path("table.csv").read_text(encoding="utf-8-sig").split() == ["row,plate,dose", "0,001,0.5", "1,002,1.5"]


def test_the_help_and_the_refusal_name_the_inputs(capsys):
    Path("echo.py").write_text(ECHO.replace("TYPE", "int"))

    with pytest.raises(SystemExit, match="0"):
        command("run pipeline.py --help")
    assert re.search(r"--input-workers VALUE\s+default: 2", capsys.readouterr().out)
    with pytest.raises(SystemExit, match="2"):
        command("run echo.py")
    assert "required: --value" in capsys.readouterr().err


def test_a_plan_is_printed_to_a_pipe_that_has_no_arrows(monkeypatch):
    command("run pipeline.py --folder data --quiet")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), "cp1252", write_through=True))

    assert command("plan pipeline.py --folder data --input-workers 3") == 0
    assert b"factor: 2 " in pipe.getvalue()


def test_the_tutorials_are_copied_with_working_links_and_an_edited_one_is_kept(capsys):
    assert command("tutorials") == 0
    first, second, *_ = notebooks = sorted(Path("tutorials").glob("*.ipynb"))
    cells = ["".join(cell["source"]) for path in notebooks for cell in json.loads(path.read_bytes())["cells"]]
    links = re.findall(r"\]\(([\w./]+)[#)]", "\n".join(cells))
    assert "docs/cache.md" in links
    assert [link for link in links if not Path("tutorials", link).is_file()] == []
    first.write_text("my notes")
    second.unlink()

    assert command("tutorials") == 0

    assert (first.read_text(), second.exists()) == ("my notes", True)
    assert re.findall(r"Kept your (.*)\. Rename", capsys.readouterr().out) == [str(first)]


@needs_signals
def test_a_terminated_job_keeps_its_finished_rows():
    Path("data/b.txt").write_text("wait")
    line = [Path(sys.executable).with_name("bioimageflow-nb"), "run", "pipeline.py", "--folder", "data", "--quiet"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGTERM)

    assert process.returncode == 130
    assert Workflow.from_python("pipeline.py").plan(inputs={"folder": "data"})["times_1"].rows_cached == 1


def test_the_demo_counts_the_nuclei_and_keeps_file_names_as_text(capsys):
    folder = samples.write_nuclei("samples", 1)
    os.rename(folder / "nuclei_1.tif", folder / "=1+1.tif")
    (folder / "notes.txt").write_text("Fixed on Monday")

    assert command(f"demo {folder}") == 0
    printed = capsys.readouterr()
    assert "Images:  1\nNuclei:  19\n" in printed.out
    assert re.search("Left out.*: notes.txt\n", printed.err)
    assert pd.read_csv("bif_demo/nuclei.csv")["filename"].tolist() == ["'=1+1.tif"] * 19
    (folder / "broken.tif").write_text("no image")
    assert command(f"demo {folder}") == 3
    assert "Failed: broken.tif" in capsys.readouterr().err
    (folder / "scan.nii.gz").write_text("no image")
    assert command(f"demo {folder} --pattern *.gz") == 1
    assert "Failed: scan.nii.gz" in capsys.readouterr().err
    assert command(f"demo {folder} --pattern .tif") == 1
    assert "No image was found" in capsys.readouterr().err
    assert command(f"demo {folder} --channel GFP") == 1
    assert len(pd.read_csv("bif_demo/nuclei.csv")) == 19


def test_the_examples_in_the_manual_run(manual):
    page = manual("command")
    Path("pipeline.py").write_text(page.examples[0])
    samples.write_nuclei("plate1", 1)

    assert {command(line) for line in re.findall(r"^bioimageflow-nb (.*)", page.text, re.MULTILINE)} == {0}
    assert len(pd.read_csv("cells.csv")) == 19
