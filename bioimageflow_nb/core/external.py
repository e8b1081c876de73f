"""Run another program from a tool.

The program, and the files that its command line names, count for the row's cache key: replacing one runs the row again.
"""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from bioimageflow_nb.core.observing import current_reads, unobserved
from bioimageflow_nb.core.observing.reads import PROGRAM
from bioimageflow_nb.core.text.secrets import concealed

_SHOWN_LETTERS = 4000


class ExternalCommandError(RuntimeError):
    """A program could not be started, or has failed.

    Attributes:
        returncode: None if it never started.
        signal_name: Such as `"SIGSEGV"`, if a signal ended it.
        stdout: What it printed, if that was captured. So is `stderr`.
    """

    def __init__(
        self,
        message: str,
        *,
        command: Sequence[str] = (),
        returncode: int | None = None,
        signal_name: str | None = None,
        cwd: str | None = None,
        context: str | None = None,
        stdout: str | None = None,
        stderr: str | None = None,
    ) -> None:
        super().__init__(message)
        self.command, self.cwd, self.context = tuple(command), cwd, context
        self.returncode, self.signal_name = returncode, signal_name
        self.stdout, self.stderr = stdout, stderr


def run_external_command(
    command: Sequence[Any],
    *,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    context: str | None = None,
    **options: Any,
) -> subprocess.CompletedProcess[Any]:
    """Run a program and wait for it. No shell reads the command, so any file name is safe in it.

    Args:
        command: The program and its arguments, which may be paths and numbers. A program that is not on the `PATH`
            is also looked for beside the tool's Python.
        context: What the program was run for, to say in an error.
        options: Those of `subprocess.run`. With `check=False`, a failure is returned like a success.

    Raises:
        ExternalCommandError: With the exit code or the signal, and the end of any captured output.
    """
    words, check = _words(command), options.pop("check", True)
    folder = None if cwd is None else os.fspath(cwd)
    known: dict[str, Any] = {"command": words, "cwd": folder, "context": context}
    subject = f"{context}: {shlex.join(words)}" if context else shlex.join(words)
    try:
        done = subprocess.run([_located(words[0], folder, env), *words[1:]], cwd=folder, env=env, **options)
    except OSError as error:
        advice = "Install the program, or have the tool's EnvironmentSpec do so."
        raise ExternalCommandError(concealed(f"{subject} could not be started: {error}. {advice}"), **known) from error
    if not (check and done.returncode):
        return done
    name = next((each.name for each in signal.Signals if each == -done.returncode), None)
    printed = {"stdout": _text(done.stdout), "stderr": _text(done.stderr)}
    lines = [f"{subject} was ended by {name}." if name else f"{subject} failed with exit code {done.returncode}."]
    lines += [f"Its {stream} ends:\n{text.strip()[-_SHOWN_LETTERS:]}" for stream, text in printed.items() if text]
    known.update(printed, returncode=done.returncode, signal_name=name)
    raise ExternalCommandError(concealed("\n".join(lines)), **known)


def run_external_command_with_staged_output(
    command: Sequence[Any],
    *,
    output_path: str | os.PathLike[str],
    staging_parent: str | os.PathLike[str] | None = None,
    **options: Any,
) -> subprocess.CompletedProcess[Any]:
    """Like `run_external_command`, for a program that cannot write to a long path.

    It writes to a temporary folder. Only if it succeeds does the file appear, whole, at `output_path`.

    Args:
        output_path: The file to make, which must be one of the words of `command`.
        staging_parent: Where the temporary folder goes. The default is the system's place for them.

    Raises:
        FileExistsError: If there is a file at `output_path` already.
        FileNotFoundError: If the program succeeds without writing its output.
    """
    words, final = _words(command), os.fspath(output_path)
    if final not in words:
        raise ValueError(f"The output {final} must be a word of the command by itself; got {words}.")
    with unobserved():
        _refuse_to_replace(final)
        if staging_parent is not None:
            os.makedirs(staging_parent, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=staging_parent) as folder:
        staged = os.path.join(os.path.abspath(folder), os.path.basename(final))
        done = run_external_command([staged if word == final else word for word in words], **options)
        if not done.returncode:
            if not os.path.isfile(staged):
                raise FileNotFoundError(f"{words[0]} ended without an error, but did not write its output {final}.")
            _publish(staged, os.path.abspath(final))
    return done


def _words(command: Sequence[Any]) -> list[str]:
    if isinstance(command, (str, bytes)) or not command:
        raise ValueError(f"A command must be a list such as ['denoise', '-i', path]; got {command!r}.")
    return [os.fsdecode(word) if isinstance(word, (bytes, os.PathLike)) else str(word) for word in command]


def _located(program: str, cwd: str | None, env: Mapping[str, str] | None) -> str:
    """A name that this process's own `PATH` leads to stays a name, so that the cache looks it up anew in each run."""
    if os.path.dirname(program):
        return program
    with unobserved():
        if env is not None and "PATH" in env:
            folders = [os.path.abspath(os.path.join(cwd or "", each)) for each in os.get_exec_path(env)]
        elif env is None and shutil.which(program):
            return program
        else:
            folders = [*os.get_exec_path(), os.path.dirname(sys.executable)]
        found = shutil.which(program, path=os.pathsep.join(folders))
    if reads := current_reads():
        reads.note(PROGRAM, program)
    return found or program


def _text(output: str | bytes | None) -> str | None:
    return output.decode(errors="replace") if isinstance(output, bytes) else output


def _refuse_to_replace(path: str) -> None:
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists already. Give the program a new path for its output.")


def _publish(staged: str, final: str) -> None:
    """Through a draft beside it, since the temporary folder may be on another disk."""
    with unobserved():
        os.makedirs(os.path.dirname(final), exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=os.path.dirname(final)) as beside:
        with unobserved():
            draft = shutil.copyfile(staged, os.path.join(beside, "draft"))
            _refuse_to_replace(final)
        os.replace(draft, final)
