import numpy as np

from bioimageflow_nb.core.worker.wire import dump_value, load_value


def sent(value):
    return load_value(dump_value(value, ()), ())


def test_records_keep_their_padding():
    """scikit-learn's trees are such arrays, and refuse any other layout."""
    nodes = np.array([(1, 2.5, 3)], np.dtype([("a", "u1"), ("b", "f8"), ("c", "u1")], align=True))

    assert (sent(nodes).dtype, sent(nodes).tolist()) == (nodes.dtype, [(1, 2.5, 3)])


def test_a_masked_array_keeps_its_mask():
    assert sent(np.ma.masked_greater([1, 2, 9], 5)).tolist() == [1, 2, None]
