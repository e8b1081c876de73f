"""The one folder of an operation: its call, a subfolder for each stage, and its intermediate arrays."""

import itertools
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from bioimageflow_nb.blocks.distributed.call import Call
from bioimageflow_nb.blocks.distributed.shipping import dumps
from bioimageflow_nb.blocks.operation import current_run
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.core.disk import moved
from bioimageflow_nb.execution.config import config_for, tmp_root_of
from bioimageflow_nb.execution.tasks import folder as files
from bioimageflow_nb.sources import Source, open_source


class RunFolder:
    """Hands out the same places in the same order each time that the operation is called.

    Attributes:
        new_output: The path at which the operation is to create its output, if it was given one.
        has_work: Whether any task has been submitted, so that there is something to resume.
        backend: The options for operations that name no backend themselves. See `spreading`.
    """

    def __init__(self, path: Path, call: Call | None, *, has_work: bool) -> None:
        self.path = path
        self.new_output = output if isinstance(output := call and call.arguments.get("output"), Path) else None
        self.has_work = has_work
        self.backend: RunOptions = {}
        self._stages, self._arrays = itertools.count(1), itertools.count(1)

    def next_stage(self) -> Path:
        return self.path / f"stage-{next(self._stages)}"

    def next_array(self, create: Callable[[Path], Source]) -> Source:
        path = self.path / f"array-{next(self._arrays)}.zarr"
        if not self._marker(path).exists():
            shutil.rmtree(path, ignore_errors=True)
        return self.create_once(path, create)

    def create_once(self, path: Path, create: Callable[[Path], Source]) -> Source:
        """Create an array, or open the one that an earlier call of this run created."""
        if self._marker(path).exists():
            return open_source(path, mode="r+")
        created = create(path)
        self._marker(path).touch()
        return created

    def discard(self) -> None:
        """Leave nothing behind of a run that never began, so that the corrected call finds its output's name free."""
        if self.new_output is not None and self._marker(self.new_output).exists():
            if self.new_output.is_dir():
                shutil.rmtree(self.new_output)
            else:
                self.new_output.unlink(missing_ok=True)
        shutil.rmtree(self.path, ignore_errors=True)

    def _marker(self, path: Path) -> Path:
        return self.path / f"{'output' if path == self.new_output else path.stem}.created"


def run_operation(function: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Call an operation in a new folder, or in that of `resume_from`."""
    config = config_for(options["job_type"], options.get("job_config"))
    call = Call.of(function, args, options)
    record = {"operation": call.name, "arguments": call.digests(), "versions": files.versions()}
    if (earlier := options.get("resume_from")) is not None:
        path = Path(earlier).resolve()
        _check_same_call(_read_record(path), record, path)
        _check_same_pixels(call, path)
    else:
        pickled = dumps(call.for_storing())
        prefix = f"{call.name}-{time.strftime('%Y%m%d-%H%M%S')}-"
        path = Path(tempfile.mkdtemp(prefix=prefix, dir=tmp_root_of(config))).resolve()
        files.write_atomically(path / "call.pkl", pickled)
        files.write_json(path / "call.json", record | {"contents": call.contents()})
    with _running_in(RunFolder(path, call, has_work=earlier is not None)):
        return function(*args, **options)


def repeat_operation(path: Path, changes: dict[str, Any]) -> Any:
    """Make the call that `path` holds again, with other settings of the backend."""
    path = path.resolve()
    _read_record(path)
    call: Call = moved.loads((path / "call.pkl").read_bytes())
    _check_same_pixels(call, path)
    if changes.get("job_type") == "local":
        raise ValueError("Threads keep no journal, so they cannot finish a run. Use job_type='subprocess'.")
    with _running_in(RunFolder(path, call, has_work=True)):
        return call.function(**call.arguments | changes)


@contextmanager
def _running_in(run: RunFolder) -> Iterator[None]:
    with ExitStack() as afterwards, files.holding(run.path):
        token = current_run.set(run)
        try:
            yield
        except BaseException as error:
            if run.has_work or (not isinstance(error, Exception) and any(run.path.glob("stage-*/round-*"))):
                error.add_note(
                    f"The finished work is kept. To go on, repeat the call with resume_from={str(run.path)!r}, "
                    "or pass that folder to blocks.reattach."
                )
            else:
                afterwards.callback(run.discard)  # Windows deletes no lock that is held.
            raise
        finally:
            current_run.reset(token)
        (run.path / "call.json").unlink()  # First, so that a half-removed folder is never resumed.
    shutil.rmtree(run.path, ignore_errors=True)


def _read_record(path: Path) -> dict[str, Any]:
    if not (path / "call.json").is_file():
        inside = sorted(str(each.parent) for each in path.glob("*/call.json"))
        advice = f"Did you mean one of {', '.join(inside)}?" if inside else "A run that succeeds removes its folder."
        raise FileNotFoundError(f"{path} is not the folder of an unfinished run. {advice}")
    record = files.read_json(path / "call.json")
    files.check_versions(record["versions"])
    return record


def _check_same_pixels(call: Call, path: Path) -> None:
    before, now = _read_record(path).get("contents", {}), call.contents()
    if changed := [name for name in before if before[name] != now.get(name)]:
        raise ValueError(
            f"The files of {changed[0]!r} were written to or replaced after the run in {path} began, so its finished "
            "blocks no longer count. Leave resume_from out to start afresh."
        )


def _check_same_call(earlier: dict[str, Any], now: dict[str, Any], path: Path) -> None:
    before, after = earlier["arguments"], now["arguments"]
    if earlier["operation"] != now["operation"]:
        difference = f"{earlier['operation']}, not of {now['operation']}"
    elif changed := sorted(name for name in before | after if before.get(name) != after.get(name)):
        difference = f"{now['operation']} with another {' and another '.join(changed)}"
    else:
        return
    raise ValueError(
        f"{path} holds a run of {difference}. Leave resume_from out to start afresh, "
        "or finish the original call with blocks.reattach."
    )
