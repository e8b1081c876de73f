"""The study of docs/screens.md, against what the sample plate was made with."""

import ast

import numpy as np
import pandas as pd
import pytest
import tifffile

from bioimageflow_nb import samples


def test_a_short_study_of_built_in_tools_recovers_the_ec50s(manual):
    page = manual("screens")
    study = page.examples[0]

    names = page.run()

    assert len(study.splitlines()) < 35
    assert not any(isinstance(each, ast.FunctionDef | ast.Lambda | ast.ClassDef) for each in ast.walk(ast.parse(study)))
    hits, compute = pd.read_excel("hits.xlsx"), names["wf"].compute
    assert hits["drug"].tolist() == ["strong", "weak", "inert"]
    assert hits["ec50"].tolist() == pytest.approx([0.2, 1.5, np.nan], rel=0.15, nan_ok=True)
    assert set(compute(names["sites"])["well"]) - set(compute(names["wells"])["well"]) == {"D05"}
    assert compute(names["assay"]).loc["P1/mean_intensity_mean", "z_prime"] > 0.5
    y, x = np.ogrid[:192, :192]
    light = 1 - (y / 192 - 0.5) ** 2 - (x / 192 - 0.5) ** 2
    assert np.abs(tifffile.imread(compute(names["flat"])["flat_field"].item()) / light * light.mean() - 1).mean() < 0.02
    assert names["wf"].report("report.html").read_text(encoding="utf-8").count('alt="Figure"') == 3


def test_the_sample_leaves_files_alone_and_writes_a_lost_one_as_it_was(tmp_path):
    images = samples.write_screen(tmp_path)
    lost, edited = images / "P1_G11_w2.tif", [images / "P1_B02_w1.tif", tmp_path / "plate_map.csv"]
    pixels = tifffile.imread(lost)
    lost.unlink()
    for path in edited:
        path.write_text("edited")

    samples.write_screen(tmp_path)

    assert [path.read_text() for path in edited] == ["edited"] * 2
    assert (tifffile.imread(lost) == pixels).all()
