import multiprocessing
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bioimageflow_nb import (
    DefaultEngine,
    EnvironmentSpec,
    SequentialEngine,
    WetlandsEnvManager,
    Workflow,
    WorkflowCancelledError,
    configure_wetlands,
)

pytestmark = pytest.mark.timeout(600)

PROCESS = """
    class Process(ProcessingTool):
        environment = OLD
        resources = RESOURCES
        loads = 0

        class Inputs(IOModel):
            value: int

        class Outputs(IOModel):
            pid: int
            gpus: str
            calls: int

        def process_row(self, arguments):
            self.loads += 1
            # Each row waits for the others, so all must be running at once.
            if not os.path.islink(mark := f"arrived {arguments.value}"):  # The cache does not watch links.
                os.symlink("set", mark)
            while sum(os.path.islink(f"arrived {each}") for each in range(9)) < TOGETHER:
                time.sleep(0.01)
            return self.Outputs(pid=os.getpid(), gpus=os.environ.get("CUDA_VISIBLE_DEVICES", "unset"), calls=self.loads)

    with Workflow("results") as wf:
        values = Generate()(column_name="value", values=list(range(TOGETHER)))
        node = Process()(value=values)
"""


def processes(notebook, together=1, resources="None"):
    notebook.run(f"TOGETHER, RESOURCES = {together}, {resources}").run(PROCESS)
    return notebook["wf"], notebook["node"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("os.kill(os.getpid(), 11)", "ended by SIGSEGV"),
        ("os.kill(os.getpid(), 9)", "ran out of memory"),
        ("os.write(2, b'fatal: no device\\n'); os._exit(7)", "status 7. Its last output:\nfatal: no device"),
        ("time.sleep(1000)", "silent for 10 s"),
    ],
)
def test_a_worker_that_dies_or_hangs_fails_only_its_row(notebook, fault, message):
    notebook.run(f"""
        @tool(environment=OLD)
        def fragile(value: int) -> int:
            with open("calls", "a") as calls:
                calls.write(str(value))
            if value == 2 and not os.path.islink("mended"):
                {fault}
            return value * 10

        with Workflow("results") as wf:
            node = fragile(value=Generate()(column_name="value", values=[1, 2, 3]))
    """)
    wf = notebook["wf"]
    wf.get_environment("old").worker_timeout = 10 if "sleep" in fault else None  # Sound rows get no longer.

    with pytest.warns(UserWarning, match="1 row failed"):
        assert wf.compute(notebook["node"], on_error="continue")["fragile"].tolist() == [10, 30]
    assert "Worker 0 of the environment 'old' (process " in wf.failures["error"].item()
    assert message in wf.failures["error"].item()

    Path("mended").symlink_to("set")
    assert wf.compute(notebook["node"])["fragile"].tolist() == [10, 20, 30]
    assert Path("calls").read_text() == "1232"


@pytest.mark.parametrize("stop", ["task.cancel_requested", "False"])
def test_cancel_stops_a_row_whether_or_not_it_listens(notebook, stop):
    notebook.run(f"""
        @tool(environment=OLD)
        def endless(task) -> int:
            task.update("running")
            while not {stop}:
                time.sleep(0.01)
            return -1

        with Workflow("results", on_progress=lambda event: event.message == "running" and wf.cancel()) as wf:
            node = endless()
    """)

    with pytest.raises(WorkflowCancelledError):
        notebook["node"].compute()
    assert notebook["wf"].plan()["endless_1"].rows_cached == 0


def test_no_worker_nor_its_children_nor_its_segments_outlive_a_killed_kernel(script, tmp_path, is_running):
    kernel = script("""
        import re, subprocess

        @tool(environment=OLD)
        def stuck(task) -> int:
            with create_shared_output([1, 2, 3]) as array:
                child = subprocess.Popen(["sleep", "1000"])
            task.update(f"{os.getpid()} {child.pid} {array.name}")
            re.match("(a+)+b", "a" * 100)  # Holds the GIL for ever.

        def show(event):
            if event.row_index == "0":
                print(event.message, flush=True)

        with Workflow("results", on_progress=show):
            stuck().compute()
    """)
    with subprocess.Popen([sys.executable, kernel], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        worker, child, segment = process.stdout.readline().split()
        assert is_running(worker)
        assert Path("/dev/shm", segment).exists()
        process.kill()

    wait_until(lambda: not (is_running(worker) or is_running(child) or Path("/dev/shm", segment).exists()))


@pytest.mark.parametrize(
    ("given", "each", "expected"),
    [("0,1", 1, {"0", "1"}), ("3,GPU-a", 1, {"3", "GPU-a"}), ("5", 1, {"5"}), ("4,5,6,7", 2, {"4,5", "6,7"})],
)
def test_gpus_are_shared_out_from_those_of_the_kernel(notebook, monkeypatch, given, each, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given)
    wf, node = processes(notebook, 2, f"ResourceSpec(gpu={each})")
    wf.get_environment(node.tool).max_workers = 2

    table = wf.compute(node)

    assert set(table["gpus"]) == expected
    assert table["pid"].nunique() == 2


def test_worker_env_overrides_the_gpus(notebook):
    wf, node = processes(notebook, resources="ResourceSpec(gpu=1)")
    wf.get_environment(notebook["OLD"]).worker_env = lambda number: {"CUDA_VISIBLE_DEVICES": number + 7}

    assert wf.get_environment("old") is wf.get_environment(node.tool)
    assert wf.compute(node)["gpus"].item() == "7"


@pytest.mark.parametrize(
    ("lifetime", "kept_by_run", "kept_by_close"), [("execution", 0, 0), ("engine", 1, 0), ("external", 1, 1)]
)
def test_lifetimes(notebook, is_running, lifetime, kept_by_run, kept_by_close):
    wf, node = processes(notebook)
    manager = WetlandsEnvManager()

    with wf.create_engine(lifetime, manager) as engine:
        first = engine.execute([node], wf)[node.name]
        assert manager.is_running("old") == is_running(first["pid"].item()) == kept_by_run
        notebook["values"].update(values=[8])
        assert wf.compute(node, engine=engine)["calls"].item() == 1 + kept_by_run

    assert manager.running_environments() == ("old",) * kept_by_close
    assert manager.stop("old") == kept_by_close
    assert not is_running(first["pid"].item())
    with pytest.raises(RuntimeError, match="closed"):
        wf.compute(node, engine=engine)


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_workers_stop_while_a_fork_of_the_kernel_lives(notebook, is_running):
    wf, node = processes(notebook)
    wf.keep_workers = True
    worker = wf.compute(node)["pid"].item()
    fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=(1000,), daemon=True)
    fork.start()

    wf.close()

    fork.kill()
    fork.join()
    assert not is_running(worker)


def test_a_step_prepares_its_environment_unless_it_is_cached(notebook):
    wf, node = processes(notebook)
    launched = []
    for _ in range(2):
        engine = wf.create_engine()
        for step in engine.execute_steps([node], wf):
            step.prepare()
            launched.append(engine.environment_manager.running_environments())
        assert engine.environment_manager.running_environments() == ()

    assert launched == [(), ("old",), (), ()]


def test_the_kernel_and_the_environment_do_not_share_results(notebook):
    wf, node = processes(notebook)
    isolated = wf.compute(node)["pid"].item()
    wf.engine = "direct"

    assert wf.compute(node)["pid"].item() == notebook["os"].getpid() != isolated


def test_engine_settings_that_cannot_work_are_refused():
    assert isinstance(Workflow(execution="sequential").create_engine(), SequentialEngine)
    assert Workflow(engine="direct").create_engine().environment_manager is None
    with pytest.raises(ValueError, match="needs the env_manager"):
        DefaultEngine(True, environment_lifetime="external")
    with pytest.raises(ValueError, match="takes no env_manager"):
        DefaultEngine(False, env_manager=WetlandsEnvManager())
    with pytest.raises(TypeError, match="Did you mean: wetlands_instance_path"):
        configure_wetlands(wetland_instance_path="here")
    with pytest.raises(TypeError, match="create_engine"):
        Workflow().compute(engine="direct")
    with pytest.raises(AttributeError):
        Workflow().get_environment(EnvironmentSpec("a", {})).max_worker = 2
