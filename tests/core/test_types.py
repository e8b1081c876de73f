import pickle
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from bioimageflow_nb import (
    SCALAR_IMAGE_SEMANTICS,
    Arguments,
    EnvironmentSpec,
    ExecutionContext,
    GUIMeta,
    ImageShared,
    ImageSpec,
    Layout,
    Semantic,
    SharedArray,
    check_compatibility,
    load_image,
    parent_index,
    parse_index_lineage,
    save_image,
)


@pytest.mark.parametrize(
    ("producer", "consumer", "fits"),
    [
        (ImageSpec({Semantic.LABEL}), ImageSpec(), True),
        (ImageSpec({Semantic.BINARY}), ImageSpec(SCALAR_IMAGE_SEMANTICS), True),
        (ImageSpec({Semantic.BINARY}), ImageSpec({Semantic.INTENSITY}), False),
        (ImageSpec({Semantic.FEATURE}), ImageSpec(SCALAR_IMAGE_SEMANTICS), False),
        (ImageSpec(layouts={Layout.PLANAR}), ImageSpec(layouts={Layout.VOLUMETRIC}), False),
        (ImageSpec(dtypes={"uint8", "uint16"}), ImageSpec(dtypes={"uint16", "float32"}), True),
        (ImageSpec(formats={".png"}), ImageSpec(formats={".tif"}), False),
    ],
)
def test_specs_are_compatible_where_their_sets_meet(producer, consumer, fits):
    assert check_compatibility(producer, consumer) is fits


def test_a_constraint_that_the_producer_leaves_open_passes_with_a_warning():
    with pytest.warns(UserWarning, match="does not declare 'dtypes'"):
        assert check_compatibility(ImageSpec(), ImageSpec(dtypes={"uint8"}))


def test_a_layout_knows_its_number_of_axes():
    assert [Layout.PLANAR.ndim, Layout.VOLUMETRIC_TIME_CHANNEL.ndim] == [2, 5]


def test_a_shared_image_takes_single_values_and_lives_in_memory():
    kind, spec, gui = get_args(ImageShared(Semantic.LABEL, dtypes="uint8", gui=GUIMeta("Labels")))

    assert (kind, gui) == (SharedArray, GUIMeta("Labels"))
    assert spec == ImageSpec({Semantic.LABEL}, dtypes={"uint8"}, formats={"memory"})


@pytest.mark.parametrize(
    "dependencies",
    [
        {"pip": ["numpy==2.0", "dask[array] == 2025.1", "core @ file:///core", {"name": "mine", "path": "."}]},
        {"conda": ["pydicom=3.0.1", "conda-forge::cellpose==4.0.8"], "python": "3.12"},
    ],
)
def test_an_environment_takes_exact_pins_and_direct_references(dependencies):
    assert EnvironmentSpec("env", dependencies).dependencies == dependencies


@pytest.mark.parametrize(
    ("pip", "is_flexible", "message"),
    [
        (["numpy"], False, "'numpy' has no version"),
        (["numpy"], True, "'numpy' has no version"),
        (["numpy>=2,<3"], False, "not an exact pin.*allow_flexible_versions"),
        (["numpy==2.*"], False, "not an exact pin"),
        ("numpy==2.0", False, "must be a list"),
    ],
)
def test_an_environment_refuses_a_loose_dependency(pip, is_flexible, message):
    with pytest.raises(ValueError, match=message):
        EnvironmentSpec("env", {"pip": pip}, is_flexible)


def test_a_flexible_environment_takes_ranges():
    assert EnvironmentSpec("env", {"pip": ["numpy~=2.1"], "conda": ["tensorflow>=2,<3"]}, True).allow_flexible_versions


def test_a_misspelt_argument_gets_a_suggestion():
    with pytest.raises(AttributeError, match=r"no field 'sigam'. Did you mean: sigma"):
        _ = Arguments(sigma=2, image="a").sigam


def test_arguments_and_contexts_can_be_sent_to_a_worker():
    context = ExecutionContext(*map(Path, "abcd"), row_dir=Path("e"), row_index="a.png")

    assert ExecutionContext.from_dict(context.to_dict()) == pickle.loads(pickle.dumps(context)) == context
    assert pickle.loads(pickle.dumps(Arguments(sigma=2))).sigma == 2


def test_a_label_leads_back_to_its_source_row():
    assert parse_index_lineage("a::1::2") == ["a", "1", "2"]
    assert [parent_index("a::1::2"), parent_index("a")] == ["a::1", "a"]


def test_an_image_goes_through_the_tools_own_writer_and_reader(tmp_path):
    save_image(str(tmp_path / "a"), "pixels", file_writer=Path.write_text)

    with load_image(str(tmp_path / "a"), file_reader=Path.read_text) as image:
        assert image == "pixels"


def test_a_shared_image_is_read_from_memory():
    segment = SharedMemory(create=True, size=6)
    try:
        segment.buf[:6] = bytes(range(6))
        with load_image(SharedArray(segment.name, (2, 3), "uint8"), file_reader=np.load) as image:
            assert image.tolist() == [[0, 1, 2], [3, 4, 5]]
    finally:
        segment.close()
        segment.unlink()
