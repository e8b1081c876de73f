import re

import pandas as pd


def test_the_examples_run(manual):
    manual("tables").run()

    saved = pd.read_excel("conditions.xlsx")
    assert saved[["drug", "image_count", "count", "area_mean"]].to_numpy().tolist() == [
        ["DMSO", 2, 5, 16],
        ["taxol", 2, 1, 16],
    ]


def test_the_regex_reads_the_wells_of_the_largest_plates(manual):
    (regex,) = re.findall(r'regex=r"(.*?)"', manual("tables").text)

    assert [re.search(regex, name)["well"] for name in ("A1_w1.tif", "AB01_w1.tif")] == ["A1", "AB01"]
