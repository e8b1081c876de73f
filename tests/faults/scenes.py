"""Work on a store that a fault may cut short. Run as a module, this does such work in other processes."""

import itertools
import json
import multiprocessing
import os
import signal
import sys
from pathlib import Path

from bioimageflow_nb import IOModel, Workflow
from bioimageflow_nb.tools import Files
from tests.faults.disk import intercepted
from tests.toys import Read, Scale, note

PARTS = 3


class Resumable(Read):
    """Like a block-wise tool, it believes its checkpoint's word that a part is done."""

    def process_row(self, arguments, *, task):
        folder = task.checkpoint_dir
        for part in range(PARTS):
            if not (folder / f"{part}.done").exists():
                note(f"Part {part}")
                (folder / f"{part}.part").write_text(arguments.path.read_text())
                (folder / f"{part}.done").mkdir()
        return self.Outputs(number=sum(int(path.read_text()) for path in folder.glob("*.part")))


def build(store, factor=2, **options):
    """The data lies beside the store."""
    with Workflow(store, **options) as wf:
        files = Files()(path=Path(store).with_name("data"), name="files")
        Read()(path=Scale()(path=files, factor=factor, name="scale")["scaled"], name="read")
    return wf


class Offset(Read):
    class Inputs(IOModel):
        path: Path
        offset: int

    def process_row(self, arguments):
        return self.Outputs(number=super().process_row(arguments).number + arguments.offset)


def streaming(store, is_temporary=True, offset=0, **options):
    with Workflow(store, **options) as wf:
        files = Files()(path=Path(store).with_name("data"), name="files")
        scale = Scale()(path=files, name="scale").temporary(is_temporary)
        Offset()(path=scale["scaled"], offset=offset, name="read")
    return wf


def numbers(wf):
    return wf.compute("read")["number"].tolist()


def resumable(store):
    with Workflow(store):
        return Resumable()(path=Path(store).with_name("data") / "a.txt")


def tell(event):
    if event.status == "row_complete":
        print(f"{event.node_name.title()} {Path(event.row_index).stem}", flush=True)


def churn_temporary(store, seed):
    """Each run needs files that the others remove."""
    for step in range(8):
        offset = 10 * seed + step
        assert numbers(streaming(store, offset=offset)) == [2 * number + offset for number in (1, 2, 3)]


def churn(store, seed):
    """Each run needs what the one before it made obsolete."""
    for step in range(8):
        factor = (seed + step) % 3 + 1
        assert numbers(build(store, factor, output_view="copy")) == [factor * number for number in (1, 2, 3)]


def clean_until(store, signal_file):
    while not os.path.exists(signal_file):
        print(build(store, name="cleaner").clean(keep_runs=0, keep_others=False).files, flush=True)


ACTIONS = {
    "compute": lambda store: build(store, on_progress=tell).compute(),
    "flowing": lambda store: streaming(store, is_temporary=False, on_progress=tell).compute(),
    "temporary": lambda store: streaming(store, on_progress=tell).compute(),
    "checkpoint": lambda store: resumable(store).compute(),
    "export": lambda store: build(store).export_outputs(mode="copy"),
    "clean": lambda store: build(store).clean(keep_runs=0),
    "invalidate": lambda store: build(store).invalidate("scale"),
}


def _started(work, *arguments):
    context = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
    (child := context.Process(target=work, args=arguments)).start()
    return child


def _status(child):
    child.join()
    return child.exitcode


def _kill_at(step, action, store):
    steps = itertools.count()

    def die_in_turn(kind):
        # A clean-up ends by trying to remove every folder, which changes nothing unless that is empty.
        if (action, kind) != ("clean", "rmdir") and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    with intercepted(die_in_turn):
        ACTIONS[action](store)


def killed(step, action, store):
    return _status(_started(_kill_at, step, action, store))


def crowded(store, work="churn"):
    cleaner = _started(clean_until, store, ended := f"{store}.ended")
    statuses = list(map(_status, [_started(globals()[work], store, seed) for seed in range(4)]))
    Path(ended).touch()
    return [*statuses, _status(cleaner)]


if __name__ == "__main__":
    from tests.faults import scenes  # So that the tools are the ones that the tests import.

    scenes.build(sys.argv[1], output_view="copy").compute()  # The children need import nothing.
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print("=", json.dumps(getattr(scenes, name)(*arguments)), flush=True)
