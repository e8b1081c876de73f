"""Large tables and long lists, which records share in parts."""

import contextlib
import datetime
import gzip
import itertools
import json
import os
import shutil
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bioimageflow_nb import CacheCorruptionError, IOModel, ProcessingTool, Storage, Workflow, provenance, tool
from bioimageflow_nb.samples import remove_folder
from bioimageflow_nb.store import Table, table
from bioimageflow_nb.store.parts.cuts import Cuts
from bioimageflow_nb.store.parts.listings import folded, parts_listed, unfolded
from bioimageflow_nb.tools import Aggregate, Collect, FilterRows, SaveTable
from tests.faults.test_disks import filling_up
from tests.toys import Scale, calls_of, listed, note, table_tool, write

COUNTS = {"a": 3000, "b": 2, "c": 0, "d": 2500, "e": 1}


def objects_of(count, features=4):
    values = np.random.default_rng(count).random((count, features))
    objects = pd.DataFrame(values, columns=[f"x{number}" for number in range(features)])
    return objects.assign(label=np.arange(count) * (2 if count == 2500 else 1) + 1, size=np.arange(count) % 7)


@tool(thread_safe=True)
def measure(path: Path, features: int = 4) -> pd.DataFrame:
    note(f"measure {path.stem}")
    return objects_of(int(path.read_text()), features)


def expected(counts):
    found = {f"{name}.txt::": objects_of(count) for name, count in sorted(counts.items())}
    tables = [each.set_index(image + (each["label"] - 1).astype(str)) for image, each in found.items()]
    return pd.concat(tables).rename_axis(None).astype({"label": "Int64"})[["label", "x0", "x1", "x2", "x3", "size"]]


def build(tmp_path, **options):
    wf, files = listed(tmp_path, options)
    cells = measure(files["path"], name="cells")
    Collect()(files, cells, name="all")
    return wf


@pytest.fixture
def wf(tmp_path):
    write(tmp_path, **COUNTS)
    wf = build(tmp_path)
    wf.compute()
    return wf


def files_of(folder):
    return {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def largest_part(wf):
    parts = files_of(wf.storage_path / "cache/v1/parts")
    return max((path for path in parts if path.suffix == ".numbers"), key=parts.get)


@pytest.mark.parametrize("options", [{}, {"job_type": "subprocess"}], ids=["kernel", "tasks"])
def test_a_large_table_is_the_same_fresh_cached_and_put_together_from_cached_rows(tmp_path, options):
    write(tmp_path, **COUNTS)
    for _ in ("fresh", "cached"):
        pd.testing.assert_frame_equal(build(tmp_path, **options).compute("cells"), expected(COUNTS))

    write(tmp_path, bb=900)

    assert calls_of(build(tmp_path)) == ["measure bb"]
    pd.testing.assert_frame_equal(build(tmp_path).compute("cells"), expected(COUNTS | {"bb": 900}))


def odd_columns(count):
    rows = np.arange(count)
    return pd.DataFrame(
        {
            "whole or not": rows if count % 2 else rows / 2,
            "narrow": (rows / 3).astype("float32"),
            "gaps": pd.array(np.where(rows % 3, rows, None), "Int64"),
            "nan": np.where(rows % 4, -0.0, np.nan),
            "huge": rows.astype("uint64") + 2**63,
            "flag": rows % 2 == 0,
            "text": pd.array(np.where(rows % 5, "µm", None), "str"),
            "kind": pd.Categorical(np.where(rows % 2, "round", "long")),
            "day": [datetime.date(2001, 1, 1 + row % 9) for row in rows],
            "mixed": [[row] if row % 2 else str(row) for row in rows.tolist()],
            f"only in {count}": rows,
        }
    )


@tool
def odd(path: Path) -> pd.DataFrame:
    return odd_columns(int(path.read_text()))


class Listing(ProcessingTool):
    class Inputs(IOModel):
        path: Path

    class Outputs(IOModel):
        time: int | None = None
        label: int
        area: float
        either: int | float
        unit: str = "px"

    def process_row(self, arguments):
        return [self.Outputs(**row) for row in self.table(arguments).to_dict("records")]

    def table(self, arguments):
        rows = np.arange(int(arguments.path.read_text()))
        table = pd.DataFrame({"label": rows[::-1] + 1, "area": rows, "either": rows if len(rows) % 2 else rows / 2})
        return table.assign(time=rows % 3) if len(rows) == 300 else table


class Framing(Listing):
    def process_row(self, arguments) -> pd.DataFrame:
        return self.table(arguments)


@pytest.mark.parametrize(("large", "small"), [(odd, odd), (Listing(), Listing()), (Framing(), Listing())])
def test_columns_in_parts_have_the_values_and_types_that_rows_in_one_file_have(tmp_path, monkeypatch, large, small):
    def computed(tool, store):
        _, files = listed(tmp_path, {"storage_path": tmp_path / store}, a=301, b=3, bb=4, c=300, d=0)
        return tool(path=files).compute()

    monkeypatch.setattr(table, "_SMALL_VALUES", 0)
    fresh, cached = computed(large, "large"), computed(large, "large")
    monkeypatch.setattr(table, "_SMALL_VALUES", 10**9)
    monkeypatch.setattr("bioimageflow_nb.core.outputs.MANY_VALUES", 10**9)
    plain = computed(small, "small")

    assert [bool(list((tmp_path / each).rglob("*.numbers"))) for each in ("large", "small")] == [True, False]
    for each in (fresh, cached):
        pd.testing.assert_frame_equal(each, plain, check_exact=True)
        assert repr(each.to_dict()) == repr(plain.to_dict())


def test_a_returned_table_keeps_its_values(tmp_path):
    result, wanted = odd(listed(tmp_path, a=3001)[1]["path"]).compute(), odd_columns(3001)

    for name in wanted:
        assert result[name].dropna().tolist() == wanted[name].dropna().tolist(), name
        assert result[name].isna().tolist() == wanted[name].isna().tolist(), name


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="area"), "has no column 'area'"),
        (lambda table: table.assign(aera=1), "the column 'aera', which is not among its Outputs.*area"),
        (lambda table: table.assign(label=0.5), "Output 'label' of Wrong must be int; got float"),
        (lambda table: table.assign(unit=None), "Output 'unit' of Wrong must be str; got NoneType"),
    ],
)
def test_a_table_that_does_not_fit_the_outputs_is_refused(tmp_path, change, message):
    class Wrong(Listing):
        def process_row(self, arguments):
            return change(self.table(arguments))

    with pytest.raises(TypeError, match=message):
        Wrong()(path=listed(tmp_path, a=500)[1]).compute()


def test_a_large_frame_of_every_type_comes_back(tmp_path):
    frame = odd_columns(3001).assign(
        path=[f"{tmp_path}/cache/v1/{row % 3}.tif" if row % 7 else None for row in range(3001)],
        when=pd.date_range("2001-01-01", periods=3001, tz="UTC"),
        full=pd.array(range(3001), "Int64"),
        ranks=pd.Categorical([1, 5] * 1500 + [1], [5, 3, 1], ordered=True),
    )
    storage, labels = Storage(tmp_path), list(map(str, range(3001)))
    written = Table.from_frame(labels, frame, storage.codec).written_to(storage.parts, "node")

    loaded = Table.described(json.loads(json.dumps(written.description)), storage.codec, storage.parts, "node")

    pd.testing.assert_frame_equal(loaded.to_frame(), frame.set_axis(labels))
    assert loaded.dtypes() == dict(frame.dtypes)
    assert set(loaded.texts("path")) == set(frame["path"].dropna())


def test_collect_and_save_table_store_no_number_again(tmp_path, wf):
    SaveTable()(wf.nodes["all"], path=tmp_path / "all.parquet").compute()

    numbers = sum(size for path, size in files_of(wf.storage_path).items() if path.suffix == ".numbers")
    assert 1 < numbers / expected(COUNTS).size / 8 < 1.05
    saved = pd.read_parquet(tmp_path / "all.parquet").set_index("row").rename_axis(None)
    pd.testing.assert_frame_equal(saved[expected(COUNTS).columns], expected(COUNTS))
    assert saved["filename"].tolist() == [label.partition("::")[0] for label in saved.index]
    assert list(provenance(tmp_path / "all.parquet", wf.storage_path).steps)[:3] == ["files", "cells", "all"]


@pytest.mark.parametrize("column", ["x1", "label", "filename"])
def test_an_edit_in_place_is_not_taken_for_the_column_that_was_given(wf, column):
    def edit(df):
        df[column].array[5] = df[column].array[-1]  # Past pandas' own copy on write.
        seen.append(df[column].copy())
        return df

    seen = []
    edited = table_tool(edit)(wf.nodes["all"]).compute()

    pd.testing.assert_series_equal(edited[column], seen[0])
    assert edited[column].iloc[5] != wf.compute("all")[column].iloc[5]


def test_one_more_image_adds_little_to_the_store(tmp_path):
    def run():
        wf, files = listed(tmp_path)
        scaled = Scale()(path=files["path"], factor=1)
        kept = FilterRows()(Collect()(files, scaled, measure(scaled["scaled"])), column_name="size", min=1)
        assert len(wf.compute(kept)) == 171 * len(os.listdir(tmp_path / "data"))
        return sum(files_of(wf.storage_path).values())

    write(tmp_path, **{f"image_{number}": 200 for number in range(0, 1200, 2)})
    before = run()
    write(tmp_path, image_501=200)

    assert before > 5e6
    assert run() - before < 1e6


def test_aggregate_holds_a_few_columns_at_a_time(tmp_path, monkeypatch):
    wf, files = listed(tmp_path, **{f"i{number}": 1000 + number for number in range(20)})
    means = Aggregate()(measure(files["path"], features=100), statistics=["mean", "median"])
    Aggregate()(measure(files["path"], features=1)).compute()  # Imports are done.
    monkeypatch.setattr("bioimageflow_nb.tools.tables.aggregate._MOST_AT_ONCE", 150_000)

    tracemalloc.start()
    result, peak = wf.compute(means), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 20 * 1000 * 100 * 8 / 2
    wanted = objects_of(1007, 100).filter(like="x")
    assert np.allclose(result.loc["i7.txt"].filter(regex="^x.*mean"), wanted.mean(), rtol=1e-12)
    assert np.array_equal(result.loc["i7.txt"].filter(regex="^x.*median"), wanted.median())


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-9] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 99), flip_a_bit])
def test_a_damaged_part_is_named_and_only_its_row_is_computed_again(wf, damage):
    damage(part := largest_part(wf))
    if part.exists():
        os.utime(part, ns=(part.stat().st_mtime_ns + 10**10,) * 2)  # Whatever the tick of the file system's clock.

    for action in (wf.compute, wf.plan):
        with pytest.raises(CacheCorruptionError, match=rf"{part.name} is .*wf.invalidate\('cells'\)"):
            action()

    wf.invalidate("cells")
    assert calls_of(wf) == ["measure a"]
    pd.testing.assert_frame_equal(wf.compute("cells"), expected(COUNTS))


def test_rot_that_leaves_a_parts_time_alone_is_noticed_when_it_is_read(wf):
    before = (part := largest_part(wf)).stat()
    flip_a_bit(part)
    os.utime(part, ns=(before.st_atime_ns, before.st_mtime_ns))

    with pytest.raises(CacheCorruptionError, match=rf"{part.name} is not what was written.*invalidate\('cells'\)"):
        wf.compute("cells")

    wf.invalidate("cells")
    pd.testing.assert_frame_equal(wf.compute("cells"), expected(COUNTS))


def test_a_lost_part_is_not_taken_from_the_row_cache(tmp_path, wf):
    largest_part(wf).unlink()
    write(tmp_path, f=5)

    assert calls_of(wf) == ["measure a", "measure f"]


def test_cleaning_keeps_the_parts_in_use_and_no_others(tmp_path, wf):
    write(tmp_path, a=3100)
    wf.compute()
    (fresh := build(tmp_path, storage_path=tmp_path / "fresh")).compute()
    (mine := largest_part(wf).with_name("notes.txt")).write_text("mine")
    usage = wf.storage_usage()

    wf.clean()

    kept, needed = ({path.name for path in files_of(each.storage_path / "cache/v1/parts")} for each in (wf, fresh))
    assert kept == needed | {mine.name}
    assert usage.loc["cells", "freeable_bytes"] > 3000 * 6 * 8
    write(tmp_path, f=5)
    assert calls_of(wf) == ["measure f"]
    pd.testing.assert_frame_equal(wf.compute("cells"), expected(COUNTS | {"a": 3100, "f": 5}))


def test_a_clean_up_in_mid_run_takes_no_part_that_the_run_may_share(tmp_path, wf):
    def clean(event):
        if (event.node_name, event.status) == ("all", "started"):
            freed.extend(Workflow(wf.storage_path, name="other").clean(keep_runs=0, keep_others=False).paths)

    freed, wf.on_progress = [], clean
    write(tmp_path, a=3100)

    result = wf.compute("all")

    assert freed
    pd.testing.assert_frame_equal(result[expected(COUNTS).columns], expected(COUNTS | {"a": 3100}))


def test_every_kind_of_part_has_a_version(wf):
    folded(manifest_of(range(2000)), Storage(wf.storage_path).parts)
    headers = {
        ".numbers": lambda path: path.read_bytes().partition(b"\n")[0],
        ".parquet": lambda path: pq.read_schema(path).metadata[b"bioimageflow"],
        ".gz": lambda path: gzip.decompress(path.read_bytes()),
    }
    parts = files_of(wf.storage_path / "cache/v1/parts")

    versions = {(path.suffix, json.loads(headers[path.suffix](path))["version"]) for path in parts}
    assert versions == {(suffix, 2) for suffix in headers}


def test_runs_at_once_share_their_parts(tmp_path):
    write(tmp_path, **COUNTS)
    workflows = [build(tmp_path) for _ in range(3)]

    for run in [each.start("all") for each in workflows]:
        pd.testing.assert_frame_equal(run.result()[expected(COUNTS).columns], expected(COUNTS))

    assert len(list(tmp_path.rglob("*.numbers"))) == 4  # Two large images, and the small one after each.
    assert not list(tmp_path.rglob("conflicts"))


def test_a_disk_that_fills_up_at_any_write_loses_no_row_and_serves_no_half_of_a_part(tmp_path):
    write(tmp_path, a=3000, b=2)
    for room in itertools.count(step=2):
        events, store = [], tmp_path / f"store-{room}"
        with contextlib.suppress(OSError), filling_up(room), warnings.catch_warnings(action="ignore"):
            build(tmp_path, storage_path=store, on_progress=events.append).compute("cells")
            break

        finished = {f"measure {event.row_index[0]}" for event in events if event.status == "row_complete"}
        assert not list(store.rglob("*.tmp"))
        wf = build(tmp_path, storage_path=store)
        assert finished.isdisjoint(calls_of(wf.nodes["cells"]))
        pd.testing.assert_frame_equal(wf.compute("cells"), expected({"a": 3000, "b": 2}))
    assert room > 10


def test_a_moved_store_has_its_large_tables(tmp_path, wf):
    shutil.copytree(wf.storage_path, tmp_path / "copy", copy_function=shutil.copyfile)
    before = wf.compute("all")
    remove_folder(wf.storage_path)
    moved = build(tmp_path, storage_path=tmp_path / "copy")

    assert calls_of(moved) == []
    pd.testing.assert_frame_equal(moved.compute("all"), before)


def manifest_of(numbers):
    keys = [f"{number * 7919:032x}" for number in numbers]
    facts = {"groups": {"one": keys, "other": ["few"]}, "files": dict.fromkeys(keys, 1)}
    return {"keys": " ".join(keys), "facts": facts, "assets": [[each, 1] for each in keys]}


def test_long_lists_come_back_and_one_more_item_changes_few_of_their_parts(tmp_path):
    parts = Storage(tmp_path).parts
    before, after = manifest_of(range(0, 20_000, 2)), manifest_of(sorted([*range(0, 20_000, 2), 9001]))
    short, longer = (json.loads(json.dumps(folded(each, parts))) for each in (before, after))

    assert len(json.dumps(short)) < 5000
    assert len(parts_listed(short)) > 20
    assert 1 <= len(set(parts_listed(longer)) - set(parts_listed(short))) <= 8
    assert {name: unfolded(longer, parts, None)[name] for name in after} == after


@pytest.mark.parametrize("pattern", ["{}", "image_{}.tif::0", "{}_with_a_long_ending_that_all_have_in_common.ome.tif"])
def test_one_more_row_moves_no_far_cut(pattern):
    def parts(labels):
        spans = Cuts(pa.array(labels, "large_string")).about(300)
        assert [label for start, stop in spans for label in labels[start:stop]] == labels
        return {tuple(labels[start:stop]) for start, stop in spans}

    labels = [pattern.format(number) for number in range(20_000)]

    assert 40 < len(parts(labels)) < 100
    assert len(parts([*labels[:5000], "new", *labels[5000:]]) - parts(labels)) <= 2
