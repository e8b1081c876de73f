import os
import pickle
import sys
from pathlib import Path

import pytest

from bioimageflow_nb import (
    ExternalCommandError,
    IOModel,
    ProcessingTool,
    Template,
    Workflow,
    run_external_command,
    run_external_command_with_staged_output,
)
from tests.toys import calls_of, note

WRITE = [sys.executable, "-Sc", "import sys; open(sys.argv[1], 'w').write(sys.argv[1]); sys.exit(int(sys.argv[2]))"]


def test_a_failure_says_what_ran_and_what_it_printed_and_survives_a_worker():
    with pytest.raises(ExternalCommandError, match=r"(?s)denoising: .* 7 failed with exit code 1.*no GPU") as caught:
        run_external_command([sys.executable, "-c", "exit('no ' + 'GPU')", 7], context="denoising", capture_output=True)

    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.returncode, copy.stderr.strip()) == (str(caught.value), 1, "no GPU")
    with pytest.raises(ExternalCommandError, match="no-such-program could not be started"):
        run_external_command(["no-such-program"])
    with pytest.raises(ValueError, match="must be a list"):
        run_external_command("ls -l")


def test_a_staged_output_appears_only_on_success_and_replaces_nothing(tmp_path):
    output = tmp_path / "new folder" / "out.ome.tif"

    def run(command, **options):
        return run_external_command_with_staged_output(command, output_path=output, **options)

    assert run([*WRITE, output, 3], check=False).returncode == 3
    with pytest.raises(FileNotFoundError, match="did not write its output"):
        run([sys.executable, "-Sc", "", output])
    assert not output.exists()
    run([*WRITE, output, 0])
    staged = Path(output.read_text())
    assert (staged.name, staged.exists(), os.listdir(output.parent)) == (output.name, False, [output.name])
    with pytest.raises(FileExistsError):
        run([*WRITE, output, 0])


class Stamp(ProcessingTool):
    class Inputs(IOModel):
        search: str = ""

    class Outputs(IOModel):
        file: Path = Template("stamp.txt")

    def process_row(self, arguments):
        note("Stamp")
        env = {"PATH": arguments.search} if arguments.search else None
        run_external_command_with_staged_output(["stamp", arguments.file], output_path=arguments.file, env=env)
        return self.Outputs()


@pytest.mark.skipif(os.name == "nt", reason="the program is a shell script")
@pytest.mark.parametrize("place", ["on the PATH", "on the PATH that is given", "beside Python"])
def test_a_row_is_cached_until_its_program_changes(tmp_path, monkeypatch, place):
    (folder := tmp_path / "bin").mkdir()
    if place == "on the PATH":
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    elif place == "beside Python":
        monkeypatch.setattr(sys, "executable", str(folder / "python"))
    with Workflow(tmp_path / "results"):
        node = Stamp()(search=str(folder) if "given" in place else "")

    for version in "12":
        (folder / "stamp").write_text(f'#!/bin/sh\necho {version} > "$1"\n')
        (folder / "stamp").chmod(0o755)

        assert [calls_of(node.compute), calls_of(node.compute)] == [["Stamp"], []]
        assert Path(node.compute()["file"].item()).read_text() == f"{version}\n"
