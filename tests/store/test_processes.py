import json
import subprocess
import sys
from pathlib import Path

from tests.toys import Read, Scale, calls_of, listed, write

# Both processes look the node up before either runs it.
RACER = """
import json, sys
from pathlib import Path
from tests.toys import Read, Scale, listed

def wait_for_the_other(event):
    if (event.node_name, event.status) == ("Scale_1", "started"):
        print("ready", flush=True)
        input()

wf, files = listed(Path(sys.argv[1]), {"on_progress": wait_for_the_other})
tables = wf.compute(scale := Scale()(path=files), Read()(path=scale["scaled"]))
print(json.dumps([table.to_dict("list") for table in tables.values()]))
"""


def test_two_processes_on_one_store_agree_on_one_record(tmp_path):
    write(tmp_path, **{f"n{number}": number for number in range(40)})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": Path(__file__).parents[2]}
    command = [sys.executable, "-c", RACER, tmp_path]

    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        assert [one.stdout.readline(), other.stdout.readline()] == ["ready\n"] * 2
        for racer in (one, other):
            print(file=racer.stdin, flush=True)
        first, second = (json.loads(racer.communicate()[0]) for racer in (one, other))

    assert first == second
    assert first[1]["number"] == list(range(0, 80, 2))
    assert calls_of(Read()(path=Scale()(path=listed(tmp_path, z=1)[1])["scaled"])) == ["Read z", "Scale z"]
