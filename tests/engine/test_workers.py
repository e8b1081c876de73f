"""The number of workers never changes an answer, and a crash costs one named row."""

import faulthandler
import hashlib
import logging
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile

from bioimageflow_nb import Image, WorkerError, tool
from bioimageflow_nb.tools import Generate
from tests.abilities import WINDOWS
from tests.toys import generated, row_tool


def results(function, folder, values, **options):
    calling = row_tool(lambda self, arguments, task: self.Outputs(result=function(arguments.value)), result=object)
    return calling(value=generated(folder, values, **options)[1]).compute()["result"].tolist()


def histogram(seed):
    import io

    import matplotlib.pyplot as plt

    plt.figure(figsize=(1, 1), dpi=30)
    plt.hist(np.random.default_rng(seed).random(20))
    plt.savefig(picture := io.BytesIO(), format="raw")
    plt.close()
    return hashlib.sha256(picture.getvalue()).hexdigest()


def seeded(seed):
    np.random.seed(seed)
    time.sleep(0.002)
    return np.random.random()


@pytest.mark.parametrize("function", [histogram, seeded])
def test_four_workers_give_what_a_loop_gives(tmp_path, function):
    assert results(function, tmp_path, range(12), max_workers=4) == list(map(function, range(12)))


@pytest.mark.parametrize("options", [{}, {"max_workers": 2}, {"job_type": "subprocess"}], ids=str)
def test_a_figure_has_the_style_that_a_cell_has_set(tmp_path, options):
    import matplotlib as mpl

    for style in {"axes.prop_cycle": mpl.cycler(color=["red"]), "axes.facecolor": "blue"}, {}:
        with mpl.rc_context(style):
            assert results(histogram, tmp_path, [1, 2], **options) == [histogram(1), histogram(2)]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_tool_logs_to_its_own_logger(tmp_path, caplog, workers):
    caplog.set_level(logging.INFO, "lab")

    results(lambda value: logging.getLogger("lab").info("At %s", value), tmp_path, [1, 2], max_workers=workers)

    assert sorted(each.message for each in caplog.records if each.name == "lab") == ["At 1", "At 2"]


def test_a_tool_with_a_pool_of_its_own_stays_in_the_kernel(tmp_path):
    def spread(value):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return [os.getpid(), *pool.map(abs, [value])]

    assert results(spread, tmp_path, [-1], max_workers=2) == [[os.getpid(), 1]]


def test_two_branches_do_not_share_the_seed(tmp_path):
    draw = row_tool(lambda self, arguments, task: self.Outputs(result=seeded(arguments.value)), result=float)
    wf, values = generated(tmp_path, range(12))
    with wf:
        others = Generate()(column_name="value", values=list(range(12, 24)))["value"]

    tables = wf.compute(draw(value=values), draw(value=others))

    assert [value for table in tables.values() for value in table["result"]] == list(map(seeded, range(24)))


@pytest.mark.parametrize("workers", [1, 2])
def test_blocks_do_not_share_the_seed(tmp_path, workers):
    @tool(halo=0, block_shape=(2, 2))
    def noise(image: Image) -> Image:
        return np.full(image.shape, seeded(image[0, 0]))

    seeds = np.arange(16, dtype="uint8").reshape(4, 4)
    tifffile.imwrite(tmp_path / "seeds.tif", np.kron(seeds, np.ones((2, 2), "uint8")))
    with generated(tmp_path, [], max_workers=workers)[0]:
        path = noise(tmp_path / "seeds.tif").compute()["image"].item()

    assert tifffile.imread(path)[::2, ::2].ravel().tolist() == list(map(seeded, range(16)))


@pytest.mark.parametrize(("workers", "thread_safe", "is_here"), [(1, False, True), (2, False, False), (2, True, True)])
def test_where_a_function_runs(tmp_path, workers, thread_safe, is_here):
    @tool(thread_safe=thread_safe)
    def process(value: int) -> int:
        return os.getpid()

    table = process(generated(tmp_path, [1, 2], max_workers=workers)[1]).compute()

    assert (table["process"] == os.getpid()).tolist() == [is_here] * 2


def test_a_tool_that_cannot_be_sent_is_called_here_one_call_at_a_time(tmp_path):
    semaphore = threading.Semaphore(2)

    def draw(seed):
        with semaphore:
            return [os.getpid(), seeded(seed)]

    assert results(draw, tmp_path, range(8), max_workers=4) == [[os.getpid(), seeded(seed)] for seed in range(8)]


def test_a_tool_that_fills_a_list_of_the_notebook_still_fills_it(tmp_path):
    seen = []

    results(lambda value: seen.append(value), tmp_path, range(4), max_workers=2)

    assert seen == [0, 1, 2, 3]


@pytest.mark.parametrize("body", ["return lab_settings.SCALE", "import lab_settings as own; return own.SCALE"])
def test_a_worker_sees_a_module_as_the_kernel_has_it(tmp_path, monkeypatch, body):
    (tmp_path / "lab_settings.py").write_text("SCALE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    exec(f"import lab_settings\nlab_settings.SCALE = 2\ndef scale(_): {body}", cell := {"__name__": "__main__"})

    assert results(cell["scale"], tmp_path, [0], max_workers=2) == [2]
    del sys.modules["lab_settings"]


def test_a_crash_costs_one_named_row(tmp_path):
    @tool
    def fragile(value: int) -> int:
        return faulthandler._read_null() if value == 1 else value * 10

    wf, values = generated(tmp_path, range(4), max_workers=2)
    with pytest.warns(UserWarning, match="1 row failed"):
        assert wf.compute(fragile(values), on_error="continue")["fragile"].tolist() == [0, 20, 30]

    assert wf.failures["row"].tolist() == ["1"]
    assert f"ended by {'an access violation' if WINDOWS else 'SIGSEGV'}" in wf.failures["error"].item()


KERNEL = """
import os
from pathlib import Path
from bioimageflow_nb import Workflow, tool
from bioimageflow_nb.tools import Files

@tool
def fragile(path: Path) -> int:
    return int(path.read_text() or os.kill(os.getpid(), 11))

with Workflow("results"):
    node = fragile(Files()(path="images")["path"], name="fragile")
print(node.compute()["fragile"].tolist())
"""


def test_after_a_death_in_the_kernel_the_next_run_names_the_row_and_survives_it(tmp_path):
    def run():
        return subprocess.run([sys.executable, "-c", KERNEL], cwd=tmp_path, capture_output=True, text=True)

    (images := tmp_path / "images").mkdir()
    for name, content in {"a": "1", "b": "", "c": "3"}.items():
        Path(images, f"{name}.txt").write_text(content)
    assert run().returncode == (11 if WINDOWS else -11)

    for _ in range(2):
        again = run()
        assert "An earlier run died in node 'fragile', at row 'b.txt'" in again.stderr
        assert (again.returncode, WorkerError.__name__ in again.stderr) == (1, True)
    (images / "b.txt").write_text("2")
    assert run().stdout == "[1, 2, 3]\n"
    (images / "d.txt").write_text("4")
    assert run().stderr == ""
