"""The call of an operation, in a form that means the same in another kernel and another working folder."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeAliasType, get_args

from bioimageflow_nb.blocks.distributed.digest import digest
from bioimageflow_nb.blocks.distributed.shipping import check_reachable, files_of
from bioimageflow_nb.core.text.urls import is_url
from bioimageflow_nb.execution import DaskConfig
from bioimageflow_nb.sources import Source, SourceLike, as_source
from bioimageflow_nb.store.files import digest_of, files_under

_NOT_OF_THE_RESULT = ("job_type", "job_config", "num_workers", "resume_from", "on_result")


@dataclass(frozen=True)
class Call:
    """`arguments` has every parameter by name, with arrays as sources and a new output as an absolute path."""

    function: Callable[..., Any]
    arguments: dict[str, Any]

    @classmethod
    def of(cls, function: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Self:
        signature = inspect.signature(function)
        bound = signature.bind(*args, **options)
        bound.apply_defaults()
        arguments = bound.arguments.pop("options", {}) | bound.arguments
        for name, value in arguments.items():
            annotation = getattr(signature.parameters.get(name), "annotation", None)
            if name == "output" and value is None:
                raise ValueError(
                    f"With job_type={options['job_type']!r} the output must be file-backed, since workers cannot "
                    "write to this process's memory. Pass output='name.zarr'."
                )
            if name == "output" and isinstance(value, str | Path):
                arguments[name] = value if is_url(value) else Path(value).resolve()
            elif name == "mask" or _declares_arrays(annotation):
                arguments[name] = _as_sources(value, name)
        return cls(function, arguments)

    @property
    def name(self) -> str:
        return self.function.__name__.strip("_")

    def digests(self) -> dict[str, str]:
        """One for each argument that decides the result."""
        given = {name: value for name, value in self.arguments.items() if value is not None}
        return {name: digest(value) for name, value in given.items() if name not in _NOT_OF_THE_RESULT}

    def contents(self) -> dict[str, str]:
        """For each argument with arrays that are only read, a digest of their files' names, sizes and times."""
        files = {
            name: [file for each in _sources_in(value) for file in files_of(each)]
            for name, value in self.arguments.items()
        }
        written = [file for name in files if name.startswith("output") for file in files[name]]
        read = {name: [file for file in each if file not in written] for name, each in files.items()}
        return {name: digest_of(list(map(_listing, each))) for name, each in read.items() if each}

    def for_storing(self) -> Self:
        """Without what is of use only in this kernel."""
        arguments = {name: value for name, value in self.arguments.items() if name != "resume_from"}
        if "on_result" in arguments:
            arguments["on_result"] = None
        if isinstance(config := arguments.get("job_config"), DaskConfig):
            arguments["job_config"] = replace(config, client=None)
        return replace(self, arguments=arguments)


def _declares_arrays(annotation: Any) -> bool:
    """Whether `SourceLike` is in an annotation, such as a list of them or an alias of that."""
    parts = [annotation.__value__] if isinstance(annotation, TypeAliasType) else get_args(annotation)
    return annotation is SourceLike or any(map(_declares_arrays, parts))


def _sources_in(value: Any) -> list[Source]:
    if isinstance(value, Mapping | list | tuple):
        return [
            source for each in (value.values() if isinstance(value, Mapping) else value) for source in _sources_in(each)
        ]
    return [value] if isinstance(value, Source) else []


def _listing(path: Path) -> list[tuple[str, int, int]]:
    files = files_under(str(path)) if path.is_dir() else [("", path.stat())]
    return [(name, status.st_size, status.st_mtime_ns) for name, status in files]


def _as_sources(value: Any, name: str) -> Any:
    if value is None:
        return None
    if isinstance(value, Mapping):
        return {key: _as_sources(each, name) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_sources(each, name) for each in value]
    source = as_source(value)
    check_reachable(source, f"argument {name!r}", is_written=name.startswith("output"))
    return source
