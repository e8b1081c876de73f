"""Whatever dies, and whenever, the run ends with the exact answer and repeats only unfinished blocks."""

import json
import pickle
import random
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from skimage import measure

from bioimageflow_nb import RunnerError, blocks
from bioimageflow_nb.blocks.segmentation import label
from bioimageflow_nb.execution import Monitor, monitored
from bioimageflow_nb.execution.tasks.journal import RESULT, read_records
from bioimageflow_nb.sources import open_source
from tests.backends import wait_until
from tests.blocks.distributed.traps import Trapped

FOREGROUND = (np.random.default_rng(0).random((30, 45)) < 0.4).astype("uint8")
LABELS = measure.label(FOREGROUND)
BLOCKS = {"block_shape": (8, 8), "num_workers": 2}
COUNT = 24  # Each stage of `label` reads each block once.

STAGES = {1: "Find objects", 2: "Write labels"}

ORCHESTRATOR = """
import pickle, sys, threading
from bioimageflow_nb.blocks.segmentation import label
from bioimageflow_nb.execution import Monitor, monitored

source, output, options, scheduler = pickle.load(sys.stdin.buffer)
if scheduler:
    from distributed import Client
    client = Client(scheduler)
with monitored(Monitor(threading.Event(), lambda name, done, total: done and (source.folder / name[:4]).touch())):
    label(source, output, **options)
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "traps").mkdir()
    yield Trapped(blocks.copy(FOREGROUND, tmp_path / "input.zarr"), tmp_path / "traps")
    (tmp_path / "traps" / "released").touch()  # A test that fails leaves no worker waiting.


def journaled(folder):
    return sum(record.kind == RESULT for path in folder.rglob("*.journal") for record in read_records(path))


def wait_for_the_jobs_of(folder):
    names = ",".join(json.loads(plan.read_text())["token"] + "-0" for plan in folder.rglob("plan.json"))
    wait_until(lambda: not subprocess.check_output(["squeue", "-h", "-n", names]))


def test_a_worker_killed_in_each_stage_and_torn_journals(backend, source, tmp_path):
    options = backend(tmp_path / "runs") | BLOCKS
    rng, output, folder = random.Random(options["job_type"]), tmp_path / "labels.zarr", None
    # Dask replaces a lost worker by itself, so there it takes an exception to end the run.
    fatal = "raise" if options["job_type"] == "dask" else "kill"
    for stage in 1, 2:
        left_before = (stage - 1) * COUNT - (journaled(folder) if folder else 0)
        source.set_trap(fatal, left_before + rng.randrange(COUNT))
        with pytest.raises(RunnerError, match=STAGES[stage]) as error:
            label(source, output, resume_from=folder, **options)
        folder = error.value.tmp_folder
        assert len(error.value.failed_block_ids) == stage * COUNT - journaled(folder)
        if options["job_type"] == "slurm":  # Or the next try would wait for the torn end from a job that is ending.
            wait_for_the_jobs_of(folder)
        for journal in folder.rglob("*.journal"):
            journal.write_bytes(journal.read_bytes()[: -rng.randrange(1, 80)])
    expected_reads = source.reads + 2 * COUNT - journaled(folder)

    result = label(source, output, resume_from=folder, **options)

    assert np.array_equal(result, LABELS)
    assert source.reads == expected_reads
    assert not folder.exists()


@pytest.mark.parametrize("backend", ["dask"], indirect=True)
def test_dask_survives_a_lost_worker_in_each_stage(backend, source, tmp_path):
    rng = random.Random(0)
    source.set_trap("kill", rng.randrange(COUNT))
    source.set_trap("kill", COUNT + 1 + rng.randrange(COUNT))

    result = label(source, tmp_path / "labels.zarr", **backend(tmp_path / "runs"), **BLOCKS)

    assert np.array_equal(result, LABELS)
    assert source.reads == 2 * COUNT + 2


@pytest.mark.parametrize("stage", [1, 2])
def test_after_the_orchestrator_is_killed_its_tasks_are_found_and_none_runs_twice(backend, source, tmp_path, stage):
    options = backend(tmp_path / "runs") | BLOCKS
    config, scheduler = options["job_config"], None
    if options["job_type"] == "dask":  # The orchestrator uses its current client.
        options, scheduler = options | {"job_config": replace(config, client=None)}, config.client.scheduler.address
    source.set_trap("hold", (stage - 1) * COUNT + random.Random(f"{options['job_type']}{stage}").randrange(COUNT))
    with subprocess.Popen([sys.executable, "-c", ORCHESTRATOR], stdin=subprocess.PIPE) as orchestrator:
        orchestrator.stdin.write(pickle.dumps((source, tmp_path / "labels.zarr", options, scheduler)))
        orchestrator.stdin.close()
        signs = [source.folder / "held", source.folder / STAGES[stage][:4]]
        try:
            wait_until(lambda: all(sign.exists() for sign in signs) or orchestrator.poll() is not None)
        finally:
            orchestrator.kill()
    (folder,) = (tmp_path / "runs").iterdir()

    def release_once_attached(name, done, total):
        if name.startswith(STAGES[stage]) and done:
            assert [each.name for each in folder.glob(f"stage-{stage}/round-*")] == ["round-1"]
            (source.folder / "released").touch()

    with monitored(Monitor(threading.Event(), release_once_attached)):
        result = blocks.reattach(folder, job_config=config)

    assert np.array_equal(result, LABELS)
    assert source.reads == 2 * COUNT


def test_block_ids_run_just_the_failed_blocks(backend, source, tmp_path):
    options = backend(tmp_path / "runs") | BLOCKS
    source.set_trap("raise", 5)
    with pytest.raises(RunnerError, match=r"Copy failed in block \d+ at \[.*OSError: a damaged chunk") as error:
        blocks.copy(source, tmp_path / "copy.zarr", **options)
    assert isinstance(error.value.__cause__, OSError)
    assert "in _spring" in str(error.value.__cause__.__cause__)

    output = open_source(tmp_path / "copy.zarr", mode="r+")
    blocks.copy(source, output, block_ids=error.value.failed_block_ids, **options)

    assert np.array_equal(output, FOREGROUND)
    assert source.reads == COUNT + 1
