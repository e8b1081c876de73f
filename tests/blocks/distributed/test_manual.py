import numpy as np

from bioimageflow_nb import open_source


def test_the_examples_run(manual, slurm):
    names = manual("cluster").run()

    assert len(names["table"]) == sum(np.max(open_source(f"data/truth/nuclei_{n}.tif")[:]) for n in range(1, 7))
    assert (names["labels"][:] == names["blocks"].segmentation.label(names["volume"], threshold=0.8)).all()
    assert (names["scaled"][:] == 2 * names["volume"][:]).all()
