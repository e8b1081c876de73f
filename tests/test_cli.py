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


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pipeline.py").write_text(PIPELINE)
    Path("data").mkdir()
    Path("data/a.txt").write_text("1")
    Path("data/b.txt").write_text("2")


def command(line):
    return main(shlex.split(line))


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
    assert "row 'a.txt'" in capsys.readouterr().err
    assert (command("run pipeline.py --folder data --quiet --keep-going"), saved()) == (3, [4])
    assert capsys.readouterr().err.startswith("Failed: a.txt in times_1: ValueError")
    assert command("run absent.json") == 1


@pytest.mark.parametrize("line", ["run pipeline.py --fold data", "run --quiet pipeline.py", "plan"])
def test_a_wrong_option_exits_with_2(line):
    with pytest.raises(SystemExit, match="2"):
        command(line)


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

    assert command(f"demo {folder}") == 0
    assert "19 nuclei in 1 images" in capsys.readouterr().out
    assert pd.read_csv("bif_demo/nuclei.csv")["filename"].tolist() == ["'=1+1.tif"] * 19
    (folder / "broken.tif").write_text("no image")
    assert command(f"demo {folder}") == 3
    assert "Failed: broken.tif" in capsys.readouterr().err


def test_the_examples_in_the_manual_run(manual):
    page = manual("command")
    Path("pipeline.py").write_text(page.examples[0])
    samples.write_nuclei("plate1", 1)

    assert {command(line) for line in re.findall(r"^bioimageflow-nb (.*)", page.text, re.MULTILINE)} == {0}
    assert len(pd.read_csv("cells.csv")) == 19
