from pathlib import Path


def test_the_examples_run(manual):
    names = manual("movies").run()

    assert Path(names["picture"]).is_file()
    assert Path(names["folder"], "mask015.tif").is_file()
    assert "png" in names["viewer"].picture
