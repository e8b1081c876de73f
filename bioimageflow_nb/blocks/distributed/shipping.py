"""Send a job to another process, which opens its sources anew."""

import io
import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bioimageflow_nb.blocks.job import Job
from bioimageflow_nb.core.disk import moved
from bioimageflow_nb.execution.tasks.pickling import Pickler
from bioimageflow_nb.sources import Source, WrapperSource, from_spec
from bioimageflow_nb.sources.opening import reader_of

_ARRAY_DESCRIPTIONS = ("zarr.json", ".zarray", "attributes.json")


class _Pickler(Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Source) and not isinstance(value, WrapperSource):
            return from_spec, (value.to_spec(),)
        return super().reducer_override(value)


def dumps(value: object) -> bytes:
    buffer = io.BytesIO()
    try:
        _Pickler(buffer).dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"The function, or a value that it uses, cannot be sent to another process: {error}. "
            "Create such an object inside the function, or use job_type='local'."
        ) from error
    return buffer.getvalue()


@dataclass(frozen=True)
class ShippedJob:
    """Arrives as the job's `run_block`."""

    job: Job

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (dumps(self.job),)

    def __repr__(self) -> str:
        return repr(self.job)

    def __call__(self, block_id: int) -> Any:
        return self.job.run_block(block_id)

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """Whose source the run's folder shows."""
        return getattr(self.job.function, "func", self.job.function)


def _arrive(pickled: bytes) -> Callable[[int], Any]:
    return moved.loads(pickled).cached().run_block


def check_reachable(source: Source, role: str, *, is_written: bool = False) -> None:
    """Refuse a source that other processes cannot open, or cannot write together."""
    try:
        dumps(source)
    except ValueError as error:
        raise ValueError(f"The {role} must be file-backed (zarr or N5) for workers to reach it. {error}") from None
    if is_written and any(reader_of(file.name) == "hdf5" for file in files_of(source)):
        raise ValueError(f"Several processes cannot write to one HDF5 file. Make the {role} a zarr or N5: {source!r}.")


def creation_times(source: Source) -> list[int]:
    """What changes when the array is replaced by another under its name, but not when its chunks are written."""
    files = (each for file in files_of(source) for each in (file, *(file / name for name in _ARRAY_DESCRIPTIONS)))
    return [file.stat().st_mtime_ns for file in files if file.is_file()]


def files_of(source: Source) -> list[Path]:
    """The files and folders that hold `source`. The place of an array inside a file goes on beyond that file."""
    places = [Path(place) for place in source.storage if isinstance(place, str) and os.path.isabs(place)]
    return [next(filter(Path.exists, (place, *place.parents))) for place in places]
