"""The files of a run, as the orchestrator writes them and the workers read them."""

import functools
import importlib.metadata
import json
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import chain, groupby, starmap
from pathlib import Path
from typing import Any, Self

from bioimageflow_nb.core.disk.busy_files import once_free

_FORMAT = 1
_OURS = "bioimageflow-nb"
_STAMPED_PACKAGES = (_OURS, "bioimage-cpp", "numpy")

logger = logging.getLogger("bioimageflow_nb.execution")


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    once_free(os.replace, draft, path)


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": _FORMAT, **content}).encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        is_newer = content.pop("format") > _FORMAT
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged. Delete the run's folder, and start afresh.") from error
    if is_newer:
        raise ValueError(f"{path} was written by a newer version of bioimageflow-nb. Upgrade, or start afresh.")
    return content


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Be the only orchestrator of `folder`. The lock ends with the process, however that dies."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise RuntimeError(
            f"Another notebook or process is following the run in {folder}. Wait for it, or stop it first."
        ) from None
    except (OSError, NotImplementedError) as error:
        error.add_note(f"A run needs file locks in {folder}. On Lustre, ask for the mount option flock.")
        raise
    with lock:
        yield


@functools.cache
def versions() -> dict[str, str]:
    found = {"Python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    for name in _STAMPED_PACKAGES:
        found[name] = next((each.version for each in importlib.metadata.distributions(name=name)), "absent")
    return found


def check_versions(stamp: dict[str, str]) -> None:
    """Refuse pickles from another Python or a dependency's other major version, and warn of any other difference."""
    for name, theirs in stamp.items():
        if (ours := versions().get(name, "absent")) == theirs:
            continue
        difference = f"The run was started with {name} {theirs}, but {sys.executable} has {name} {ours}."
        major, other = ours.partition(".")[0], theirs.partition(".")[0]
        if name == "Python" or (name != _OURS and major != other and major.isdigit() and other.isdigit()):
            raise RuntimeError(f"{difference} Use the same environment on both sides.")
        logger.warning(difference)


@dataclass(frozen=True)
class RoundPlan:
    """What the tasks of a round are to do.

    Attributes:
        token: Names the round's jobs, so that they are found even if the orchestrator died as it submitted them.
        spans: For each task, the start and stop of each run of consecutive items.
        import_path: Where the orchestrator finds modules that are not installed.
        threads: How many the function may use.
    """

    job_type: str
    token: str
    spans: list[list[list[int]]]
    max_failures: int | None
    threads: int
    versions: dict[str, str]
    import_path: list[str]


class Round:
    """One submission of tasks, which are numbered from 0."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.plan = RoundPlan(**read_json(folder / "plan.json"))
        self.tasks = range(len(self.plan.spans))

    @classmethod
    def all_in(cls, run: Path) -> list[Self]:
        folders = [plan.parent for plan in run.glob("round-*/plan.json")]
        return [cls(folder) for folder in sorted(folders, key=lambda each: int(each.name.removeprefix("round-")))]

    @classmethod
    def create(cls, run: Path, plan: RoundPlan) -> Self:
        folder = run / f"round-{len(list(run.glob('round-*'))) + 1}"
        folder.mkdir()
        write_json(folder / "plan.json", asdict(plan))
        created = cls(folder)
        for task in created.tasks:
            # NFS remembers for a minute that a file is missing, but checks an existing one whenever it is opened.
            created.journal(task).touch()
        return created

    def items(self, task: int) -> Iterator[int]:
        return chain.from_iterable(starmap(range, self.plan.spans[task]))

    def journal(self, task: int) -> Path:
        return self.folder / f"{task}.journal"

    @property
    def is_cancelled(self) -> bool:
        return (self.folder / "cancelled").exists()

    def cancel(self) -> None:
        (self.folder / "cancelled").touch()


def split(items: Sequence[int], tasks: int, together: int = 1) -> list[list[list[int]]]:
    """Cut ascending `items` into the spans of at most `tasks` equal shares. Neighbours stay together.

    >>> split([0, 1, 2, 7, 8, 9], 3)
    [[[0, 2]], [[2, 3], [7, 8]], [[8, 10]]]
    >>> split([0, 1, 2, 7, 8, 9], 2, together=5)
    [[[0, 3]], [[7, 10]]]
    """
    bundles = sum(1 for _ in groupby(item // together for item in items))
    shares: list[list[list[int]]] = [[] for _ in range(min(tasks, bundles))]
    position, bundle = -1, -1
    for item in items:
        position, bundle = position + (item // together != bundle), item // together
        spans = shares[position * len(shares) // bundles]
        if spans and spans[-1][1] == item:
            spans[-1][1] += 1
        else:
            spans.append([item, item + 1])
    return shares


def import_path() -> list[str]:
    """This environment's own folders are left out, since a worker may have another environment."""
    entries = map(Path, map(os.path.abspath, sys.path))
    return [str(each) for each in entries if not any(map(each.is_relative_to, (sys.prefix, sys.base_prefix)))]
