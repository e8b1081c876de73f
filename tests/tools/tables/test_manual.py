import pandas as pd


def test_the_examples_run(manual):
    manual("tables").run()

    saved = pd.read_excel("conditions.xlsx")
    assert saved[["drug", "image_count", "count", "area_mean"]].to_numpy().tolist() == [
        ["DMSO", 2, 5, 16],
        ["taxol", 2, 1, 16],
    ]
