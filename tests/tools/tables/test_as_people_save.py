"""Random tables, written by the standard library in the ways that people save them, come back the same."""

import csv
import io
import random

import pandas as pd
import pytest

from bioimageflow_nb import Arguments
from bioimageflow_nb.tools import ReadPlateMap, ReadTable
from bioimageflow_nb.tools.tables.sheets.saving import save_table

WORDS = ["DMSO", "Taxol 5 µM", "TP53|MDM2", "a;1.tif", "dim, small", 'the "best"', "Müller", "it's", "two\nlines", "-"]
COLUMNS = {
    "drug": lambda rng: rng.choice(WORDS),
    "note, if any": lambda rng: rng.choice(WORDS),
    "id": lambda rng: f"{rng.randrange(100):03}",
    "# cells": lambda rng: rng.randrange(-5, 900),
    "dose, µM": lambda rng: rng.randrange(400) / 4 + 0.25,
    "area": lambda rng: rng.randrange(4000) / 4,
}
TITLES = [[], [], ["Screen"], ["My screen"], ["Screen, day 3"], ["Day 3; by hand"], ["# Made by hand"]]


def saved(rows, rng):
    """The bytes of these rows, with a random separator, decimal mark, quoting, title, line end and encoding."""
    separator = rng.choice(",;\t")
    mark = "." if separator == "," else rng.choice(".,")
    rows = [[str(each).replace(".", mark) if isinstance(each, float) else each for each in row] for row in rows]
    if title := rng.choice(TITLES):
        rows = [title, *[[]] * rng.randrange(2), *rows]
    if rng.random() < 0.5:  # A spreadsheet pads each line to the full width.
        rows = [row + [""] * (max(map(len, rows)) - len(row)) for row in rows]
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"])).writerows(rows)
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def read(tool, path):
    return tool().transform(pd.DataFrame(), Arguments(**vars(tool.Inputs(path=path)))).to_dict("list")


@pytest.mark.parametrize("seed", range(4))
def test_a_table(tmp_path, seed):
    rng = random.Random(seed)
    for _ in range(100):
        count = rng.randint(2, 8)
        names = {rng.choice(["# cells", "dose, µM", "area"]), *rng.sample(list(COLUMNS), rng.randint(2, 4))}
        table = {name: [COLUMNS[name](rng) for _ in range(count)] for name in rng.sample(sorted(names), len(names))}
        content = saved([list(table), *map(list, zip(*table.values(), strict=True))], rng)
        (path := tmp_path / "table.csv").write_bytes(content)

        assert read(ReadTable, path) == table, content


@pytest.mark.parametrize("seed", range(2))
def test_a_grid(tmp_path, seed):
    rng = random.Random(seed)
    for _ in range(100):
        value, width = COLUMNS[rng.choice(["drug", "id", "area"])], rng.randint(2, 12)
        grid = {row: [value(rng) for _ in range(width)] for row in "ABCDEFGH"[: rng.randint(2, 8)]}
        content = saved([[rng.choice(["", "Row"]), *range(1, width + 1)], *([row, *grid[row]] for row in grid)], rng)
        (path := tmp_path / "map.csv").write_bytes(content)

        assert read(ReadPlateMap, path) == {
            "well": [f"{row}{column + 1:02}" for row in grid for column in range(width)],
            "condition": [each for row in grid.values() for each in row],
        }, content


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_what_we_save_ourselves(tmp_path, suffix):
    rng, words = random.Random(0), [*WORDS, "cr\r=1+1", "+1+1", "-2+3", "\t=1+1", "'=x", "a\tb", "---", "x,y,z;w"]
    for _ in range(100):
        count = rng.randint(1, 5)
        table = {name: rng.choices(words, k=count) for name in rng.sample(list(COLUMNS), rng.randint(1, 3))}
        labels = [f"a;{number}.tif::0" for number in range(count)]
        save_table(pd.DataFrame(table, labels), path := tmp_path / f"table{suffix}")

        assert read(ReadTable, path) == {"row": labels} | table, path.read_bytes()
