"""Give all stages of an operation one folder to resume from, wherever they do not run on threads."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bioimageflow_nb.blocks.allocator import keep_freed_memory
from bioimageflow_nb.blocks.options import RunOptions
from bioimageflow_nb.execution import RunnerConfig

if TYPE_CHECKING:
    from bioimageflow_nb.blocks.distributed.run_folder import RunFolder

current_run: "ContextVar[RunFolder | None]" = ContextVar("current_run", default=None)


def spread_options() -> RunOptions:
    """The `RunOptions` that name the backend of the surrounding work, as in a workflow on a cluster. Else none."""
    run = current_run.get()
    return run.backend.copy() if run else {}


def operation[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Mark a public function that takes `RunOptions`. One that another calls becomes a part of that one's run.

    To resume is to call `function` again, with journals standing in for the blocks that are done. So it must start
    the same stages whenever it has the same arguments, and no stage may overwrite what an earlier one wrote for it.
    """
    return _with_run_folder(function, takes_backend=True)


def stage[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Like `operation`, but it runs only where it is told to: its caller may keep in memory what the blocks fill."""
    return _with_run_folder(function, takes_backend=False)


def _with_run_folder[**Parameters, Result](
    function: Callable[Parameters, Result], *, takes_backend: bool
) -> Callable[Parameters, Result]:
    @functools.wraps(function)
    def call(*args: Parameters.args, **options: Parameters.kwargs) -> Result:
        keep_freed_memory()  # Images that follow one another gain as much as blocks do.
        if takes_backend and "job_type" not in options and (backend := spread_options()):
            from bioimageflow_nb.blocks.distributed.spreading import is_reachable

            spread: Any = {**backend, **options}
            if is_reachable(function, args, spread):
                return function(*args, **spread)
        if options.get("job_type", "local") == "local" or current_run.get() is not None:
            return function(*args, **options)
        from bioimageflow_nb.blocks.distributed.run_folder import run_operation

        return run_operation(call, args, options)

    return call


def reattach(
    tmp_folder: str | Path,
    *,
    job_type: str | None = None,
    job_config: RunnerConfig | None = None,
    num_workers: int | None = None,
) -> Any:
    """Finish the operation that began in `tmp_folder`, and return what it returns.

    Tasks that are still running are waited for, and only what none has done is submitted. The folder holds the
    original call as a pickle, so pass only a folder that you trust.

    Args:
        tmp_folder: The run's folder under `tmp_root`, or the `tmp_folder` of a `RunnerError`.
        job_type: Where the rest runs. The default is that of the original call, as for the other two.
        job_config: The settings of the backend.
        num_workers: How many tasks run at a time.
    """
    from bioimageflow_nb.blocks.distributed.run_folder import repeat_operation

    given = {"job_type": job_type, "job_config": job_config, "num_workers": num_workers}
    return repeat_operation(Path(tmp_folder), {name: value for name, value in given.items() if value is not None})
