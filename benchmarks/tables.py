"""Tables of millions of objects beside pandas and pyarrow, and what one more image adds to a store.

python benchmarks/tables.py [--scale 0.1] [--only objects wide growth]

Each figure is taken in a fresh process. The baseline has the objects in one Parquet file, its quickest case.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from meters import in_fresh_process, print_table, timed

from bioimageflow_nb import IOModel, ProcessingTool, Template, Workflow, tool
from bioimageflow_nb.tools import Aggregate, Collect, ColumnRegex, Files, SaveTable

STEPS = ("one more image", "Collect", "Aggregate", "SaveTable")
SITES = 25


@tool(thread_safe=True)
def measure(path: Path, objects: int, features: int) -> pd.DataFrame:
    values = np.random.default_rng(int(path.read_text())).random((features, objects))
    table = pd.DataFrame(values.T, columns=[f"feature_{number}" for number in range(features)])
    table.insert(0, "label", np.arange(1, objects + 1))
    return table


class Copy(ProcessingTool):
    class Inputs(IOModel):
        source: Path

    class Outputs(IOModel):
        copy: Path = Template("{source.stem}_copy.txt")

    def process_row(self, arguments):
        arguments.copy.write_text(arguments.source.read_text())
        return self.Outputs(copy=arguments.copy)


def write_images(folder, numbers):
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (folder / "images" / f"w{number // SITES:04}_s{number}.txt").write_text(str(number))


def build(folder, objects, features, copies=0, store="store"):
    with Workflow(folder / store) as wf:
        files = Files()(path=folder / "images")
        images = ColumnRegex()(files, column_name="filename", regex=r"(?P<group>w\d+)_", name="images")
        column = images["path"]
        for _ in range(copies):
            column = Copy()(source=column)["copy"]
        cells = measure(column, objects, features, name="one more image")
        collected = Collect()(images, cells, name="Collect")
        Aggregate()(cells, images, by="group", name="Aggregate")
        SaveTable()(collected if copies else cells, path=folder / "saved.parquet", name="SaveTable")
    return wf


def ours(step, folder, objects, features):
    return build(folder, objects, features).compute(step)


def plain(step, folder, objects, features):
    cells, images = pd.read_parquet(folder / "cells.parquet"), pd.read_parquet(folder / "images.parquet")
    if step == "Collect":
        return cells.join(images, on="image")
    if step == "Aggregate":
        return cells.filter(like="feature").groupby(cells["image"].map(images["group"])).mean()
    if step == "one more image":
        last = measure(Path(images["path"].iloc[-1]), objects, features).assign(image=images.index[-1])
        cells = pd.concat([cells, last], ignore_index=True)
    cells.to_parquet(folder / "plain.parquet")
    return cells


def prepare(folder, images, objects, features):
    """A store and the baseline's files. The last image comes afterwards."""
    write_images(folder, range(images - 1))
    cells = build(folder, objects, features).compute("one more image")
    owners = cells.index.str.replace(r"::.*", "", regex=True)
    cells.assign(image=owners).to_parquet(folder / "cells.parquet", index=False)
    write_images(folder, [images - 1])
    build(folder, objects, features, store="other store").compute("images").to_parquet(folder / "images.parquet")
    return cells


def figures_of(work, *arguments):
    return in_fresh_process("tables.py", "--child", json.dumps([work, *map(str, arguments[:2]), *arguments[2:]]))


def child(work, step, folder, *sizes):
    # The imports that a first run triggers are not the work.
    write_images(warm := Path(tempfile.mkdtemp(dir=folder)), range(2))
    build(warm, 5000, 3, copies=1).compute()
    pd.read_parquet(warm / "saved.parquet")
    works = {"ours": lambda: ours(step, Path(folder), *sizes), "plain": lambda: plain(step, Path(folder), *sizes)}
    np.ones(250_000_000)  # A virtual machine gives idle memory back to its host, and fetching it would be timed.
    table, figures = timed(works.get(work, lambda: prepare(Path(folder), *sizes)))
    total = float(table.filter(regex="^feature_0").sum().sum()) / len(table)
    print(json.dumps(figures | {"frame": table.memory_usage(deep=True).sum() / 1e6, "mean": total}))


def compare_objects(folder, images, objects, features=14):
    figures_of("prepare", "", folder, images, objects, features)
    frames = {}
    for step in STEPS:
        own, other = (figures_of(work, step, folder, objects, features) for work in ("ours", "plain"))
        if abs(own["mean"] - other["mean"]) > 1e-3:
            sys.exit(f"{step} gave {own['mean']}, and pandas {other['mean']}.")
        frames[step] = own["frame"]
        frame = frames[STEPS[0] if step == "Aggregate" else step]  # It reads the objects, and gives a few rows.
        times = f"{own['cpu']:.2f}", f"{other['cpu']:.2f}", f"{own['cpu'] / other['cpu']:.1f}×"
        yield f"{images:,} × {objects:,}", step, *times, f"{own['added']:.0f}", f"{own['added'] / frame:.1f}×"


def run_wide(folder, images, objects=300, features=200):
    write_images(folder, range(images))
    figures = figures_of("ours", "Aggregate", folder, objects, features)
    if abs(figures["mean"] - 0.5) > 0.01:
        sys.exit(f"The mean of uniform numbers came out as {figures['mean']}.")
    sizes = images * objects * features * 8 / 1e6, size_of(folder / "store") / 1e6, figures["peak"], figures["cpu"]
    yield f"{images:,} × {objects} × {features}", *(f"{each:,.0f}" for each in sizes)


def measure_growth(folder, images, objects=100, features=14):
    """Three steps that write a file, the objects, and the three table tools. The image goes in the middle."""
    write_images(folder, [number for number in range(images + 1) if number != images // 2])
    for added in ("the first run", "one more image"):
        before = size_of(folder / "store"), len(list((folder / "store").rglob("*")))
        build(folder, objects, features, copies=3).compute("Aggregate", "SaveTable")
        size, files = size_of(folder / "store") - before[0], len(list((folder / "store").rglob("*"))) - before[1]
        yield f"{images:,}", added, f"{size / 1e6:,.2f}", f"{files:,}"
        write_images(folder, [images // 2])


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", type=float, default=1, help="the share of the images to take")
    parser.add_argument("--only", nargs="+", default=["objects", "wide", "growth"])
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return child(*json.loads(options.child))

    def rows(work, images, *sizes):
        with tempfile.TemporaryDirectory() as folder:
            yield from work(Path(folder), round(images * options.scale), *sizes)

    if "objects" in options.only:
        header = "Images × objects", "Work", "CPU s", "pandas", "Ratio", "Added MB", "Of the frame"
        print_table(header, (row for sizes in ((2000, 1000), (10_000, 200)) for row in rows(compare_objects, *sizes)))
    if "wide" in options.only:
        print_table(("Run and aggregated", "Numbers MB", "Store MB", "Peak MB", "CPU s"), rows(run_wide, 10_000))
    if "growth" in options.only:
        print_table(("Images", "Store added by", "MB", "Files"), rows(measure_growth, 20_000))
    return None


if __name__ == "__main__":
    main()
