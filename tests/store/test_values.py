import json
import os

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bioimageflow_nb.store import Table
from bioimageflow_nb.store.codec import Codec
from bioimageflow_nb.store.parts.parquet import Column

CODEC = Codec(os.path.normpath("/store"))
scalars = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(), st.binary()),
    *(
        st.dates(),
        st.datetimes().map(lambda time: time.replace(fold=0)),
        st.timedeltas(),
        st.just(os.path.normpath("/store/cache/v1/a.tif")),
    ),
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(scalars, inner), max_leaves=5
)


@given(values)
def test_a_value_comes_back_with_its_type(value):
    assert repr(CODEC.decode(json.loads(json.dumps(CODEC.encode(value))))) == repr(value)


@given(st.lists(values, max_size=4))
def test_a_column_of_any_values_comes_back_from_parquet(column):
    written = Table.from_columns([str(row) for row in range(len(column))], {"a": Column(None, True, column)}, CODEC)

    assert repr(Table(written.data, CODEC).column("a")) == repr(column)


def test_an_array_keeps_its_type_and_shape():
    array = CODEC.decode(CODEC.encode(np.zeros((0, 3), "float32")))

    assert (array.dtype, array.shape) == ("float32", (0, 3))


def test_a_path_into_the_store_follows_it_and_no_other_does():
    paths = list(map(os.path.normpath, ["/store/cache/v1/a.tif", "/store/images/a.tif", "/store2/cache/a.tif"]))

    assert Codec(os.sep + "moved").decode(CODEC.encode(paths)) == [paths[0].replace("store", "moved"), *paths[1:]]
