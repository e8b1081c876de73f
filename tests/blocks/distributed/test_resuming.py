"""What a run's folder accepts and refuses. None of it depends on the backend."""

import re
import sys
import threading
import types
from pathlib import Path

import dask.array
import numpy as np
import pytest
import zarr
from scipy import ndimage

from bioimageflow_nb import RunnerConfig, RunnerError, SlurmConfig, blocks
from bioimageflow_nb.blocks import stats, to_roi
from bioimageflow_nb.blocks.distributed import stage
from bioimageflow_nb.blocks.distributed.digest import digest
from bioimageflow_nb.sources import Source, ThresholdSource, create_source, open_source, write_tiff
from bioimageflow_nb.sources.base import SourceSpec
from tests.blocks.distributed.traps import Trapped

IMAGE = np.arange(64, dtype="uint8").reshape(8, 8)


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {"job_type": "subprocess", "job_config": RunnerConfig(tmp_root="runs"), "num_workers": 1}


@pytest.fixture
def source(tmp_path):
    return Trapped(blocks.copy(IMAGE, tmp_path / "input.zarr"), tmp_path)


def fail(source, function, *args, **options):
    source.set_trap("raise", 1)
    with pytest.raises(RunnerError) as error:
        function(*args, block_shape=(4, 4), **options)
    assert f"resume_from={str(error.value.tmp_folder)!r}" in error.value.__notes__[0]
    return error.value.tmp_folder


def test_a_folder_resumes_only_its_own_call(source, options, tmp_path, monkeypatch):
    def adding(number):
        return lambda block: block + number

    def resume(function=None, source=source, output="out.zarr", **changes):
        keywords = options | {"dtype": "uint8", "block_shape": (4, 4), "resume_from": folder} | changes
        return blocks.map_blocks(function or adding(1), source, output, **keywords)

    folder = fail(source, blocks.map_blocks, adding(1), source, "out.zarr", dtype="uint8", **options)
    other = blocks.copy(IMAGE, "other.zarr")
    changes = {"function": adding(2), "source": other, "output": "new.zarr", "halo": 1, "mask": other}
    for name, value in (changes | {"block_shape": (8, 8)}).items():
        with pytest.raises(ValueError, match=f"map_blocks with another {name.replace('source', 'input')}\\."):
            resume(**{name: value})
    with pytest.raises(ValueError, match="a run of map_blocks, not of max"):
        stats.max(source, resume_from=folder, **options)
    with pytest.raises(ValueError, match="Threads keep no journal"):
        resume(job_type="local")
    with pytest.raises(FileNotFoundError, match=f"Did you mean one of {re.escape(str(folder))}"):
        blocks.reattach("runs")
    assert not Path("new.zarr").exists()

    monkeypatch.chdir(tmp_path.parent)
    assert np.array_equal(resume(output=open_source(tmp_path / "out.zarr", mode="r+"), num_workers=2), IMAGE + 1)
    assert source.reads == 5


def test_an_output_that_was_made_anew_is_not_taken_for_half_done(source, options):
    def new_output():
        return create_source("out.zarr", IMAGE.shape, "uint8", (4, 4), overwrite=True)

    folder = fail(source, blocks.copy, source, new_output(), **options)

    with pytest.raises(ValueError, match="was replaced after the run"):
        blocks.copy(source, new_output(), block_shape=(4, 4), resume_from=folder, **options)


def test_a_reduction_merges_both_attempts_from_any_working_folder(source, options, tmp_path, monkeypatch):
    folder = fail(source, stats.mean_and_std, source, **options)
    monkeypatch.chdir(tmp_path.parent)

    assert blocks.reattach(folder) == pytest.approx((IMAGE.mean(), IMAGE.std()))
    assert source.reads == 5


def test_the_runner_resumes_with_each_value_in_block_order(source, options):
    def corner(block, inputs, outputs, mask):
        return int(inputs[0][to_roi(block)][0, 0])

    runner = blocks.get_runner("subprocess", options["job_config"])
    folder = fail(source, runner.run, corner, [source], has_return_val=True, num_workers=2)

    assert "def corner" in (folder / "stage-1" / "function.txt").read_text()
    assert runner.resume(folder) == [0, 4, 32, 36]


def test_any_stage_of_the_far_distance_transform_can_run_again(options, monkeypatch):
    solid = np.ones((3, 40, 70), "uint8")
    solid[0, 0, 0] = 0
    run_stage = stage.run_stage

    def interrupt_after_the_last(job, block_ids, name, deliver, run, given):
        run_stage(job, block_ids, name, deliver, run, given)
        if (run.path / "stage-5").exists():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(stage, "run_stage", interrupt_after_the_last)
        with pytest.raises(KeyboardInterrupt):
            blocks.morphology.distance_transform(
                blocks.copy(solid, "solid.zarr"), "out.zarr", block_shape=(3, 8, 8), **options
            )
    (folder,) = Path("runs").iterdir()
    for number in 2, 5:
        (folder / f"stage-{number}/round-1/0.journal").write_bytes(b"")

    assert np.allclose(blocks.reattach(folder), ndimage.distance_transform_edt(solid))


def test_a_source_of_ones_own_travels_as_its_spec(options):
    class Sevens(Source):
        def __init__(self):
            super().__init__((4, 4), "uint8")
            self.connection = threading.Lock()

        def _getitem(self, roi):
            return np.full((4, 4), 7)[roi]

        def to_spec(self):
            return SourceSpec(type(self), {})

    assert stats.max(Sevens(), **options) == 7


def test_other_kinds_of_input_and_output_and_runs_without_a_block(source, options):
    write_tiff("image.tif", IMAGE)
    in_hdf5, in_dask = blocks.copy(IMAGE, "image.h5"), dask.array.from_array(IMAGE, chunks=4)
    output = zarr.create_array("out.zarr", shape=IMAGE.shape, dtype="uint8", chunks=(4, 4))

    assert blocks.copy("image.tif", output, mask=in_hdf5, **options) is output
    assert np.array_equal(output, IMAGE)
    assert np.array_equal(blocks.copy(in_dask, "out.ome.zarr", **options), IMAGE)
    assert not blocks.copy(source, "none.zarr", block_ids=[], **options)[:].any()
    assert blocks.segmentation.label(create_source("empty.zarr", (0, 4), bool), "no.zarr", **options).shape == (0, 4)


def test_what_workers_cannot_reach_is_refused_and_leaves_nothing_behind(source, options):
    lock = threading.Lock()

    with pytest.raises(ValueError, match="'input' must be file-backed"):
        stats.max(ThresholdSource(IMAGE, 3), **options)
    with pytest.raises(ValueError, match="'mask' must be file-backed"):
        stats.max(source, mask=IMAGE, **options)
    with pytest.raises(ValueError, match="output must be file-backed"):
        blocks.copy(source, **options)
    with pytest.raises(ValueError, match="one HDF5 file"):
        blocks.copy(source, "out.h5", **options)
    with pytest.raises(TypeError, match="cannot be sent to another process"):
        blocks.map_blocks(lambda block: lock and block, source, "out.zarr", **options)
    with pytest.raises(RuntimeError, match="no Dask client"):
        blocks.copy(source, "out.zarr", job_type="dask")
    assert not [*Path().glob("out.*"), *Path().glob("runs/*")]


def test_a_job_that_slurm_refuses_leaves_the_outputs_name_free(source, options, slurm):
    with pytest.raises(RuntimeError, match="did not accept"):
        blocks.copy(
            source, "out.zarr", job_type="slurm", job_config=SlurmConfig(tmp_root="runs", partition="none-such")
        )

    assert not [*Path().glob("out.*"), *Path().glob("runs/*")]


def test_a_function_is_the_same_in_another_cell_unless_its_code_or_constants_differ():
    def define(text, cell):
        names = {"__name__": "__main__"}
        exec(compile(text, cell, "exec"), names)
        return digest(names["f"])

    text = """
import numpy as np
class Scale:
    factor = 2
    def __call__(self, x): return np.multiply(x, self.factor)
weights, scale, names = np.ones(3), Scale(), {"a", "b"}
def f(x, depth=1): return f(x, 0) if depth else scale(x) * weights * len(names)
"""
    edits = [("= 2", "= 3"), ("ones", "zeros"), ("multiply", "add"), ('"b"', '"c"'), ("depth=1", "depth=2")]

    assert define(text, "cell 1") == define(f"# A comment\n{text}", "cell 9")
    assert len({define(text, "cell 1"), *(define(text.replace(*edit), "cell 1") for edit in edits)}) == 6


def test_a_function_differs_once_the_module_that_it_calls_is_edited(tmp_path, monkeypatch):
    helpers = types.ModuleType("own_helpers")
    helpers.__file__ = str(file := tmp_path / "own_helpers.py")
    monkeypatch.setitem(sys.modules, "own_helpers", helpers)

    def after_writing(text):
        file.write_text(text)
        return digest(lambda block: block * helpers.FACTOR)

    assert after_writing("FACTOR = 1") == after_writing("FACTOR = 1") != after_writing("FACTOR = 2")


def test_blocks_of_old_pixels_are_never_mixed_with_new_ones(source, options):
    folder = fail(source, blocks.copy, source, "out.zarr", **options)

    open_source("input.zarr", mode="r+")[0, 0] = 99

    with pytest.raises(ValueError, match="files of 'input' were written to or replaced after the run"):
        blocks.copy(source, "out.zarr", block_shape=(4, 4), resume_from=folder, **options)
    with pytest.raises(ValueError, match="files of 'input' were written to"):
        blocks.reattach(folder)
