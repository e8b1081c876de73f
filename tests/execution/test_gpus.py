"""No GPU is needed: a script stands in for nvidia-smi, and the tests read what each worker is told."""

import os

import pytest

from bioimageflow_nb import ResourceSpec, SlurmConfig, Workflow, tool
from bioimageflow_nb.execution.config import DaskConfig
from bioimageflow_nb.execution.gpus import gpu_variables
from bioimageflow_nb.execution.sites import Site
from bioimageflow_nb.tools import Generate

VISIBLE = "CUDA_VISIBLE_DEVICES"


@pytest.fixture
def machine(require, tmp_path, monkeypatch):
    require(os.name == "posix", "the stand-in for nvidia-smi is a shell script")

    def install(cards, status=0):
        lines = "".join(f"echo 'GPU {card}: Tesla T4 (UUID: GPU-{card}a)'\n" for card in range(cards))
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{lines}exit {status}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.delenv(VISIBLE, raising=False)

    return install


def of_four_workers(each):
    return [gpu_variables(worker, each).get(VISIBLE) for worker in range(4)]


@pytest.mark.parametrize(
    ("cards", "each", "expected"),
    [(1, 1, ["0"] * 4), (3, 1, [*"0120"]), (1, 2, ["0"] * 4), (4, 2, ["0,1", "2,3"] * 2), (0, 1, [None] * 4)],
)
def test_workers_get_only_gpus_that_the_machine_has(machine, cards, each, expected):
    machine(cards)

    assert of_four_workers(each) == expected
    assert of_four_workers(0) == [None] * 4


def test_a_broken_driver_hides_nothing(machine):
    machine(2, status=9)

    assert of_four_workers(1) == [None] * 4


@pytest.mark.parametrize(
    ("given", "expected"), [("5,", [*"5555"]), ("2, 3,-1,4", [*"2323"]), ("", [None] * 4), ("-1", [None] * 4)]
)
def test_the_kernels_list_is_read_as_cuda_reads_it(monkeypatch, given, expected):
    monkeypatch.setenv(VISIBLE, given)

    assert of_four_workers(1) == expected


@pytest.mark.parametrize("job_type", ["local", "subprocess"])
def test_processes_of_the_kernels_environment_share_the_gpus_too(machine, tmp_path, job_type):
    machine(2)

    @tool(resources=ResourceSpec(gpu=1))
    def seen(value: int) -> str:
        import time

        os.mkdir(tmp_path / f"arrived {value}")  # Each row waits for the other, so that two workers are used.
        while not all(os.access(tmp_path / f"arrived {each}", os.F_OK) for each in range(2)):
            time.sleep(0.01)
        return os.environ.get(VISIBLE, "all")

    with Workflow(tmp_path / "results", max_workers=2, job_type=job_type) as wf:
        table = seen(value=Generate()(column_name="value", values=[0, 1])).compute()
    wf.close()

    assert sorted(table["seen"]) == ["0", "1"]


@pytest.mark.parametrize("configured", [0, 1])
def test_slurm_is_asked_for_an_optional_gpu_only_by_the_user(configured):
    site = Site("slurm", SlurmConfig(gpus=configured))

    assert site.with_resources(ResourceSpec(gpu=1, gpu_optional=True)).config.gpus == configured
    assert site.with_resources(ResourceSpec(gpu=1)).config.gpus == 1


def test_dask_refuses_gpus_that_it_would_ignore():
    with pytest.raises(ValueError, match="resources="):
        DaskConfig(gpus=1)
