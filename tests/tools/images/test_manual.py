from pathlib import Path


def test_the_examples_run(manual):
    names = manual("tools").run()

    assert Path(names["picture"]).is_file()
    assert Path(names["folder"], "labels/nuclei/zarr.json").is_file()
