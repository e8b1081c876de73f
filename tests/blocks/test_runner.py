import io
import itertools
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from bioimageflow_nb import blocks
from bioimageflow_nb.blocks import RunnerError, common, get_runner, progress, to_roi
from bioimageflow_nb.blocks.grid import choose_block_shape
from bioimageflow_nb.execution import Cancelled, Monitor, RunnerConfig, monitored
from bioimageflow_nb.sources import Source, create_source, open_source
from bioimageflow_nb.sources.wrappers.filtered import FilterSource

run = get_runner("local").run


def copy_block(block, inputs, outputs, mask):
    outputs[0][to_roi(block)] = inputs[0][to_roi(block)]


def first_value(block, inputs, outputs, mask):
    return int(inputs[0][tuple(block.begin)])


class Layout(Source):
    def _getitem(self, roi):
        raise AssertionError("Planning must not read pixels.")


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 11)), min_size=1, max_size=3), st.integers(1, 3))
def test_blocks_cover_each_voxel_once(axes, workers):
    shape, block_shape = zip(*axes, strict=True)
    visits = np.zeros(shape, int)

    def visit(block, inputs, outputs, mask):
        outputs[0][to_roi(block)] += 1

    assert run(visit, [], [visits], block_shape=block_shape, num_workers=workers) is None
    assert (visits == 1).all()


def test_a_halo_reads_beyond_the_roi_but_not_beyond_the_array():
    def regions(block, inputs, outputs, mask):
        return [(*part.begin, *part.end) for part in (block.outer_block, block.inner_block, block.inner_block_local)]

    found = run(regions, [np.zeros(10)], block_shape=(4,), halo=2, roi=(slice(3, -1),), has_return_val=True)
    assert found == [[(1, 9), (3, 7), (2, 6)], [(5, 10), (7, 9), (2, 4)]]


def test_values_arrive_in_block_order_even_when_the_first_block_ends_last():
    last_started, seen = threading.Event(), []

    def wait_for_last(block, *arrays):
        if block.begin == [3]:
            last_started.set()
        assert block.begin != [0] or last_started.wait(10)
        return first_value(block, *arrays)

    run(wait_for_last, [np.arange(4) * 5], block_shape=(1,), num_workers=2, on_result=lambda *pair: seen.append(pair))
    assert seen == [(0, 0), (1, 5), (2, 10), (3, 15)]


@pytest.mark.parametrize(("skip_empty", "values"), [(True, [None, 2, None]), (False, [0, 2, 4])])
def test_blocks_outside_the_mask_are_skipped(skip_empty, values):
    options = {"block_shape": (2,), "mask": np.arange(6) == 3, "skip_empty": skip_empty}
    assert run(first_value, [np.arange(6)], has_return_val=True, **options) == values


def test_failed_blocks_are_named_and_can_be_run_again():
    image, output = np.arange(1, 13), np.zeros(12, int)

    def fail_twice(block, *arrays):
        if block.begin[0] in (2, 8):
            raise OSError("disk is gone")
        copy_block(block, *arrays)

    with pytest.raises(RunnerError, match=r"Copy failed in block 1 at \[2:4\] with OSError: disk is gone") as caught:
        run(fail_twice, [image], [output], block_shape=(2,), num_workers=2, name="Copy")
    assert isinstance(caught.value.__cause__, OSError)
    assert pickle.loads(pickle.dumps(caught.value)).failed_block_ids == [1, 4]
    run(copy_block, [image], [output], block_shape=(2,), block_ids=caught.value.failed_block_ids)
    assert output.tolist() == image.tolist()


@pytest.mark.parametrize("workers", [1, 3])
def test_a_broken_function_ends_the_run_early_and_lists_every_unfinished_block(workers):
    with pytest.raises(RunnerError, match="more were not tried") as caught:
        run(lambda block, *_: 1 // (block.begin[0] < 5), [np.zeros(99)], block_shape=(1,), num_workers=workers)
    assert caught.value.failed_block_ids == list(range(5, 99))


def test_a_damaged_chunk_is_an_error_that_names_the_file(tmp_path):
    create_source(tmp_path / "image.zarr", (8, 8), "uint16", (4, 4))[:] = 3
    next(path for path in (tmp_path / "image.zarr").rglob("*1") if path.is_file()).write_bytes(b"broken")
    with pytest.raises(RunnerError, match=r"image\.zarr") as caught:
        blocks.stats.max(tmp_path / "image.zarr", block_shape=(4, 4))
    assert len(caught.value.failed_block_ids) == 1


@pytest.mark.parametrize(("shards", "block", "unit"), [((32,) * 3, 16, "shards"), (None, 24, "chunks")])
def test_f5_an_unsafe_block_shape_is_refused_before_any_write(tmp_path, shards, block, unit):
    volume = np.arange(1, 64**3 + 1).reshape(64, 64, 64)
    output = create_source(tmp_path / "copy.zarr", volume.shape, volume.dtype, (16,) * 3, shards)
    with pytest.raises(ValueError, match=rf"{unit}.*Use block_shape=\(32, 32, 32\)"):
        blocks.copy(volume, output, block_shape=(block,) * 3, num_workers=4)
    assert not output[:].any()
    blocks.copy(volume, output, block_shape=(32, 32, 32), num_workers=4)
    assert output[:].sum() == 34_359_869_440


def test_a_roi_off_the_chunk_grid_is_refused_unless_the_blocks_are_derived(tmp_path):
    output = create_source(tmp_path / "out.zarr", (3 * 2**22,), "uint8", (2**20,))
    image, roi = np.broadcast_to(np.uint8(1), output.shape), (slice(5, None),)
    with pytest.raises(ValueError, match=r"roi starts at \(5,\)"):
        run(copy_block, [image], [output], block_shape=(2**20,), roi=roi)
    starts = run(lambda block, *_: block.begin[0], [image], [output], roi=roi, has_return_val=True)
    assert starts == [5, 2**22, 2**23]


@pytest.mark.parametrize(("shape", "chunks"), [((16, 16), (4, 4)), ((3, 32, 32), (1, 8, 8)), ((32, 32, 3), (8, 8, 3))])
def test_write_safety_follows_a_smaller_output_and_one_with_channels(shape, chunks):
    image, output = Layout((32, 32), "u1"), Layout(shape, "u1", chunks=chunks)
    with pytest.raises(ValueError, match=r"Use block_shape=\(8, 8\)"):
        choose_block_shape(image, [output], (4, 4))


sides = st.tuples(*[st.sampled_from([1, 7, 32, 50, 64, 100])] * 3)


@given(st.tuples(*[st.integers(1, 5000)] * 3), sides, sides, st.integers(0, 200))
def test_a_derived_block_shape_is_safe_and_bounded(shape, read_chunks, write_chunks, halo):
    image, output = Layout(shape, "u1", chunks=read_chunks), Layout(shape, "u1", chunks=write_chunks)
    block = choose_block_shape(image, [output], halo=(halo,) * 3)
    assert all(side % chunk == 0 or side == size for side, chunk, size in zip(block, write_chunks, shape, strict=True))
    assert min(np.prod(shape), 2**21) <= np.prod(block) <= 2**24


def test_an_output_that_is_also_read_or_is_read_only_is_refused(tmp_path):
    array = np.zeros((8, 8), "float32")
    stored = create_source(tmp_path / "a.zarr", (8, 8), "float32")
    wrapped = FilterSource(tmp_path / "a.zarr", "gaussian_smoothing", 1)
    for (source, output), options in itertools.product(
        [(array, array[::-1]), (wrapped, stored)], [{}, {"block_shape": (8, 8)}]
    ):
        with pytest.raises(ValueError, match="also an input"):
            blocks.copy(source, output, **options)
    with pytest.raises(ValueError, match="also an input"):
        run(copy_block, [stored], [array], mask=array)
    with pytest.raises(ValueError, match="read-only"):
        run(copy_block, [array], [open_source(tmp_path / "a.zarr")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": np.ones((2, 2))}, r"mask has shape \(2, 2\).*ResizedSource"),
        ({"block_shape": (2,)}, "each of the 2 axes"),
        ({"block_shape": (0, 2)}, "at least 1"),
        ({"block_shape": (1.5, 2)}, "whole numbers"),
        ({"block_shape": (2, 2), "block_ids": [4]}, "from 0 to 3"),
        ({"num_workers": 0}, "num_workers"),
        ({"job_type": "pbs"}, "job_type='local'"),
        ({"job_config": {"tmp_root": "."}}, "RunnerConfig"),
        ({"workers": 2}, "'workers'.*num_workers"),
    ],
)
@pytest.mark.parametrize("operation", [blocks.copy, blocks.stats.max])
def test_bad_options_are_refused(operation, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        operation(np.ones((4, 4)), **options)


def test_inputs_must_be_a_list_of_arrays_of_one_shape():
    with pytest.raises(ValueError, match=r"same shape; got \(2,\) and \(3,\)"):
        run(first_value, [np.ones(2), np.ones(3)])
    with pytest.raises(TypeError, match="lists"):
        run(first_value, np.ones((2, 2)))


def test_a_monitor_gets_the_progress_sets_the_workers_and_cancels():
    reports, threads, cancel = [], set(), threading.Event()

    def work(block, *_):
        threads.add(threading.current_thread())
        blocks.stats.max(np.ones(4), block_shape=(1,))
        if block.begin == [1]:
            cancel.set()

    with monitored(Monitor(cancel, lambda *report: reports.append(report), workers=1)), pytest.raises(Cancelled):
        run(work, [np.zeros(9)], block_shape=(1,), name="Work")
    assert reports == [("Work", 0, 9), ("Work", 1, 9), ("Work", 2, 9)]
    assert threads == {threading.current_thread()}


def test_blas_has_one_thread_during_a_parallel_run_only():
    def blas_threads(*_):
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threadpool_limits(2):
        before = blas_threads()
        during = run(blas_threads, [np.zeros(2)], block_shape=(1,), num_workers=2, has_return_val=True)
        assert set.union(*during) <= {1}
        assert blas_threads() == before


@pytest.mark.parametrize(("quiet", "terminal", "drawn"), [(0, True, True), (60, True, False), (0, False, False)])
def test_a_bar_is_drawn_for_long_runs_on_a_terminal(monkeypatch, quiet, terminal, drawn):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet)
    run(first_value, [np.zeros(5)], block_shape=(1,), name="Count")
    assert ("Count: 100%" in stderr.getvalue()) == drawn


def test_a_large_temporary_array_lives_under_tmp_root_until_the_context_ends(tmp_path):
    options = {"job_config": RunnerConfig(tmp_root=tmp_path / "scratch")}
    with common.temporary_array((1000, 1000, 1000), "uint8", (50, 128, 256), options) as array:
        assert choose_block_shape(array, [array], (50, 128, 256)) == (50, 128, 256)
        array[0, 0, 1] = 7
        assert array[0, 0, :3].tolist() == [0, 7, 0]
        assert any((tmp_path / "scratch").iterdir())
    assert not any((tmp_path / "scratch").iterdir())


def test_a_small_array_needs_no_heavy_library():
    code = (
        "import sys, numpy; from bioimageflow_nb import blocks;"
        "blocks.stats.mean(blocks.filters.gaussian_smoothing(numpy.eye(9), 1));"
        "print({'pandas', 'scipy', 'tqdm', 'zarr', 'tensorstore', 'bioimage_cpp'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
