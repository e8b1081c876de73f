"""Worker processes, whose ends and whose shared memory each system handles in its own way."""

import contextlib
import faulthandler
import os
import subprocess
import sys

import psutil
import pytest

from bioimageflow_nb import IOModel, ProcessingTool, SharedArray, create_shared_output, open_shared_array
from tests.toys import generated


class Ramp(ProcessingTool):
    class Inputs(IOModel):
        value: int

    class Outputs(IOModel):
        array: SharedArray
        segment: str
        process: int

    def process_row(self, arguments):
        with create_shared_output(range(arguments.value)) as array:
            return self.Outputs(array=array, segment=array.name, process=os.getpid())


class Crash(ProcessingTool):
    class Inputs(IOModel):
        value: int

    class Outputs(IOModel):
        number: int

    def process_row(self, arguments, *, task):
        if arguments.value == 2:
            task.update(str(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"]).pid))
            faulthandler._read_null()
        return self.Outputs(number=arguments.value)


def test_a_workers_shared_memory_is_freed_while_the_worker_lives(tmp_path):
    wf, values = generated(tmp_path, [3, 4], max_workers=2)

    table = Ramp()(value=values).compute()

    assert os.getpid() not in set(table["process"])
    assert all(map(psutil.pid_exists, table["process"]))
    with open_shared_array(table["array"].iloc[1]) as array:
        assert array.tolist() == [0, 1, 2, 3]
    for name in table["segment"]:
        with pytest.raises(FileNotFoundError), open_shared_array(SharedArray(name, (1,), "uint8")):
            pass
    wf.close()


def test_a_crash_fails_one_row_and_ends_the_programs_of_that_worker(tmp_path):
    children = []

    def note_child(event):
        if (event.message or "").isdigit():
            with contextlib.suppress(psutil.NoSuchProcess):
                children.append(psutil.Process(int(event.message)))

    wf, values = generated(tmp_path, [1, 2, 3], max_workers=2, on_progress=note_child)

    with pytest.warns(UserWarning, match="1 row failed"):
        assert Crash()(value=values).compute(on_error="continue")["number"].tolist() == [1, 3]

    assert wf.failures["error"].str.contains("ended by (?:SIGSEGV|an access violation)").item()
    assert [child for child in psutil.wait_procs(children, 20)[1] if child.status() != psutil.STATUS_ZOMBIE] == []
    wf.close()
