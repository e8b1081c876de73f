"""What can go wrong on a real Slurm. Each case ends in the right result or a clear error."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bioimageflow_nb import SlurmConfig
from bioimageflow_nb.execution.tasks.executor import run_tasks
from bioimageflow_nb.execution.tasks.slurm import commands as slurm_commands
from tests.backends import wait_until

pytestmark = pytest.mark.timeout(400)


def run(folder, function, count, on_status=lambda counts: None, workers=2, **settings):
    """The results, and the error of each item that has none."""
    results = {}
    failures = run_tasks(
        function,
        range(count),
        folder=folder,
        identity="same",
        job_type="slurm",
        config=SlurmConfig(tmp_root=folder, poll_interval=0.2, **settings),
        workers=workers,
        on_done=results.__setitem__,
        on_status=on_status,
    )
    return results, {each.item: str(each.error) for each in failures}


def jobs_of(folder, round=1):
    return [job.partition(";")[0] for job in json.loads((folder / f"round-{round}/slurm.json").read_text())["jobs"]]


def stuck_the_first_time(folder, held):
    """Gives how often Slurm has restarted the task. Item `held` never ends the first time that it is tried."""

    def function(item):
        if item == held and not (folder / "stuck").exists():
            print("stuck here")
            (folder / "stuck").touch()
            time.sleep(1000)
        return int(os.environ.get("SLURM_RESTART_COUNT", 0))

    return function


def once_stuck(folder, action):
    """A status callback that acts once."""
    waiting = [action]
    return lambda counts: waiting and (folder / "stuck").exists() and waiting.pop()()


@pytest.fixture(scope="module", autouse=True)
def timed_out(slurm, tmp_path_factory):
    """Slurm looks for jobs past their end only twice a minute, so this run goes on beside the other tests."""
    folder = tmp_path_factory.mktemp("timeout")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, folder, stuck_the_first_time(folder, 1), 3, workers=1, time="5")
        wait_until(lambda: running.done() or (folder / "stuck").exists())
        [job] = wait_until(lambda: jobs_of(folder))
        # Slurm refuses an end that has passed by the time it hears of it.
        shorten = ["scontrol", "update", f"JobId={job}_0", "EndTime=now+2"]
        wait_until(lambda: subprocess.run(shorten, capture_output=True).returncode == 0 or running.done())
        yield running


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a shell script in place of a Slurm command. `$REAL` is the command itself."""
    (commands := tmp_path / "bin").mkdir()
    original = slurm_commands.run

    def replace(name, script):
        (commands / name).write_text(f"#!/bin/sh\nREAL={shlex.quote(shutil.which(name))}\n{script}\n")
        (commands / name).chmod(0o755)

    def redirect(name, *arguments):
        # Not through PATH, which the run in the background shares.
        is_replaced = (commands / name).exists() and threading.current_thread() is threading.main_thread()
        return original(str(commands / name) if is_replaced else name, *arguments)

    monkeypatch.setattr(slurm_commands, "run", redirect)
    return replace


def test_every_setting_reaches_the_job_under_a_path_full_of_traps(tmp_path, stand_in, monkeypatch):
    folder = tmp_path / """my "100%a" run's $HOME"""
    folder.mkdir()
    monkeypatch.chdir(folder)
    (python := folder / "python").write_text(f'#!/bin/sh\nWRAPPED=yes exec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    names = ("LOADED", "WRAPPED", "SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS", "SLURM_MEM_PER_NODE")
    settings = {"shebang": "export LOADED=module", "python_executable": python, "cpus_per_task": 2, "mem": "200M"}

    outcome = run(folder, lambda item: print("hello") or [os.environ[name] for name in names], 1, **settings)

    assert outcome == ({0: ["module", "yes", "2", "2", "200"]}, {})
    assert wait_until((folder / "round-1" / "0+0.log").read_text) == "hello\n"

    stand_in("sbatch", 'echo "$@" >&2; exit 1')  # No cluster has all of these.
    settings = {"partition": "p", "time": "5", "gpus": 2, "account": "a", "qos": "q", "constraint": "x&y"}
    with pytest.raises(RuntimeError) as error:
        run(tmp_path / "other", abs, 9, workers=3, tasks_per_worker=2, sbatch_options=["--nice=5"], **settings)
    assert {
        *("--partition=p", "--time=5", "--gres=gpu:2", "--account=a", "--qos=q", "--constraint=x&y"),
        *("--nice=5", "--array=0-5%3"),
    } <= set(str(error.value).split())


def test_a_cancelled_task_is_named_and_not_retried_until_the_run_is_resumed(tmp_path, slurm):
    function = stuck_the_first_time(tmp_path, 3)
    scancel = once_stuck(tmp_path, lambda: slurm("scancel", f"{jobs_of(tmp_path)[0]}_1"))

    results, errors = run(tmp_path, function, 4, scancel, retries=1)

    assert (sorted(results), list(errors)) == ([0, 1, 2], [3])
    assert re.search(r"Task 1 \(job \d+_1, CANCELLED\) was cancelled.*stuck here", errors[3], re.DOTALL)
    assert run(tmp_path, function, 4) == (dict.fromkeys(range(4), 0), {})


def test_a_requeued_task_goes_on_where_it_was(tmp_path, slurm):
    requeue = once_stuck(tmp_path, lambda: slurm("scontrol", "requeue", f"{jobs_of(tmp_path)[0]}_0"))

    assert run(tmp_path, stuck_the_first_time(tmp_path, 1), 3, requeue, workers=1) == ({0: 0, 1: 1, 2: 1}, {})
    assert not (tmp_path / "round-2").exists()


def test_a_bad_partition_is_an_error_in_slurms_words(tmp_path):
    with pytest.raises(RuntimeError, match=r"(?s)did not accept.*[Ii]nvalid partition"):
        run(tmp_path, abs, 2, partition="no-such-partition")


def test_a_request_that_no_node_meets_does_not_wait_for_ever(tmp_path, slurm):
    with pytest.raises(RuntimeError, match=r"cannot start it, for the reason Partition|did not accept"):
        run(tmp_path, abs, 1, cpus_per_task=4096, latency_wait=0)

    wait_until(lambda: not set(jobs_of(tmp_path)) & set(slurm("squeue", "-h", "-o", "%F").split()))


def test_a_backslash_in_the_path_is_refused(tmp_path):
    with pytest.raises(ValueError, match="backslash"):
        run(tmp_path / "a\\b", abs, 1)


def test_more_tasks_than_max_array_size_become_several_arrays_under_one_throttle(tmp_path, slurm):
    limit = int(re.search(r"MaxArraySize\s*=\s*(\d+)", slurm("scontrol", "show", "config"))[1])
    # A test cluster has a small limit. A real one is spared thousands of jobs.
    size, settings = (limit, {}) if limit <= 8 else (3, {"max_array_size": 3})
    counts = []

    outcome = run(tmp_path, lambda item: -item, size + 2, counts.append, tasks_per_worker=size, **settings)

    assert outcome == ({item: -item for item in range(size + 2)}, {})
    assert len(jobs_of(tmp_path)) == 2
    assert max(each.running for each in counts) <= 2


LIMITED = """
count=$(echo "$@" | sed 's/.*--array=0-\\([0-9]*\\).*/\\1/')
name=$(echo "$@" | sed 's/.*--job-name=\\([^ ]*-\\)[0-9]* .*/\\1/')
if [ $(($(squeue -h -r -o %j | grep -c "^$name") + count)) -ge {limit} ]; then
    echo "sbatch: error: AssocGrpSubmitJobsLimit" >&2; exit 1
fi
"""


def test_it_keeps_under_a_limit_on_submitted_jobs_and_repeats_none_whose_answer_was_lost(tmp_path, stand_in):
    lost = (
        f'[ -e {tmp_path}/lost ] && exec "$REAL" "$@"; touch {tmp_path}/lost; "$REAL" "$@"; echo timed out >&2; exit 1'
    )
    stand_in("sbatch", LIMITED.format(limit=2) + lost)
    gate = tmp_path / "the limit was named"

    def job_of(item):
        while not gate.exists():
            time.sleep(0.02)
        return os.environ["SLURM_ARRAY_JOB_ID"]

    outcome = run(tmp_path, job_of, 4, lambda now: now.reason == "AssocGrpSubmitJobsLimit" and gate.touch(), workers=4)

    assert (sorted(outcome[0]), outcome[1]) == ([0, 1, 2, 3], {})
    assert set(outcome[0].values()) == set(jobs_of(tmp_path))
    listing = slurm_commands.run("squeue", "-h", "-r", "--states=all", "-o", "%j")
    assert listing.count(json.loads((tmp_path / "round-1/plan.json").read_text())["token"]) == 4


def test_a_task_that_slurm_puts_on_hold_is_not_taken_for_running(tmp_path, slurm):
    hold = once_stuck(
        tmp_path, lambda: slurm("scontrol", "requeuehold", "State=SpecialExit", f"{jobs_of(tmp_path)[0]}_0")
    )

    with pytest.raises(RuntimeError, match="put it on hold"):
        run(tmp_path, stuck_the_first_time(tmp_path, 0), 1, hold, latency_wait=0)


def test_variables_for_sbatch_may_shape_the_request_and_nothing_else(tmp_path, monkeypatch):
    variables = {"WAIT": "1", "ERROR": "/dev/null", "EXPORT": "NONE", "MEM_PER_NODE": "123M"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    monkeypatch.setenv("STAIN", "DAPI")

    def function(item):
        while not (tmp_path / "polled").exists():
            time.sleep(0.02)
        print("a complaint", file=sys.stderr)
        return os.environ["STAIN"], os.environ["SLURM_MEM_PER_NODE"]

    assert run(tmp_path, function, 1, lambda _: (tmp_path / "polled").touch()) == ({0: ("DAPI", "123")}, {})
    assert (tmp_path / "round-1" / "0+0.log").read_text() == "a complaint\n"
    with pytest.raises(ValueError, match="Take it out of sbatch_options"):
        run(tmp_path / "other", abs, 1, sbatch_options=["--wait"])


def test_it_works_from_inside_a_job_and_whatever_the_users_variables_say(tmp_path):
    script = tmp_path / "notebook.py"
    script.write_text(
        "import os, pathlib\n"
        "from bioimageflow_nb import SlurmConfig\n"
        "from bioimageflow_nb.execution.tasks.executor import run_tasks\n"
        "print(run_tasks(lambda item: os.environ.get('SLURM_MEM_PER_CPU'), range(2), folder=pathlib.Path('run'),\n"
        "    identity='', job_type='slurm', workers=2, on_done=print, in_order=True,\n"
        "    config=SlurmConfig(tmp_root='.', mem='100M', poll_interval=0.2, latency_wait=0)))\n"
    )
    command = f"SQUEUE_STATES=FAILED SLURM_EXPORT_ENV=NONE {shlex.join([sys.executable, str(script)])} > out 2>&1"
    request = ["--array=2", "--mem-per-cpu=300M", f"--chdir={tmp_path}", "--output=/dev/null"]

    subprocess.run(["sbatch", *request, f"--wrap={command}; touch ended"], check=True, capture_output=True)

    wait_until((tmp_path / "ended").exists)
    assert (tmp_path / "out").read_text() == "0 None\n1 None\n[]\n"


def test_f17_out_of_memory_with_exit_code_0_is_named_and_a_retry_asks_for_more(tmp_path, stand_in):
    stand_in("sacct", 'for job; do :; done; echo "${job}_0|OUT_OF_MEMORY"')

    def hungry(item):
        return item if int(os.environ["SLURM_MEM_PER_NODE"]) > 100 else os._exit(0)

    results, errors = run(tmp_path / "once", hungry, 1, mem="100M")

    assert results == {}
    assert re.match(r"Task 0 \(job \d+_0, OUT_OF_MEMORY\) ran out of memory. Raise mem .* '100M'", errors[0])
    assert run(tmp_path / "twice", hungry, 1, mem="100M", retries=1) == ({0: 0}, {})


def test_a_death_is_explained_without_accounting_and_through_an_outage(tmp_path, stand_in):
    stand_in("sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
    stand_in("squeue", f'cd {tmp_path}; echo >> polls; [ $(wc -l < polls) -gt 3 ] && exec "$REAL" "$@"; exit 1')

    _, errors = run(tmp_path / "run", abs, 1, shebang="echo no such module; exit 1")

    assert re.search(r"FAILED\) failed.*no such module", errors[0], re.DOTALL)


def test_an_interrupt_leaves_the_job_and_it_is_found_even_if_its_id_was_never_saved(tmp_path):
    def wait_for_gate(item):
        while not (tmp_path / "gate").exists():
            time.sleep(0.02)
        return item

    def interrupt(counts):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, wait_for_gate, 2, interrupt)
    record = tmp_path / "round-1" / "slurm.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"jobs": []}))

    assert run(tmp_path, wait_for_gate, 2, lambda _: (tmp_path / "gate").touch()) == ({0: 0, 1: 1}, {})
    assert not (tmp_path / "round-2").exists()


def test_a_time_limit_is_named_with_the_setting_to_raise(timed_out):
    results, errors = timed_out.result()

    assert (results, list(errors)) == ({0: 0}, [1, 2])
    assert re.search(r"TIMEOUT\) reached its time limit. Raise time .* '5'.*stuck here", errors[1], re.DOTALL)
