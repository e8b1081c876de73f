import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bioimageflow_nb import tools as t

DMSO = {"drug": "DMSO"}


@pytest.fixture
def pycytominer():
    with warnings.catch_warnings(action="ignore"):
        import pycytominer
    return pycytominer


@pytest.fixture
def plates(table):
    """Two plates, the second ten times as bright."""

    def make(**columns):
        usual = {"plate": [*"aaaabbbb"], "drug": ["DMSO", "DMSO", "DMSO", "x"] * 2, "dose": [0, 0, 0, 5] * 2}
        return table(**usual | {"area": [1, 2, 6, 9, 10, 20, 60, 90]} | columns)

    return make


def test_bbbc021_is_normalised_as_by_pycytominer_and_names_85_mechanisms(shared_data, wf, tmp_path, pycytominer):
    folder = shared_data / "bbbc021_profiles"
    wells = pd.read_csv(folder / "ljosa_jbiomolscreen_2013_per_well_mean.csv.gz")
    wells = wells.rename(columns={"Image_Metadata_Plate": "plate", "Image_Metadata_Well": "well"})
    features, wells = list(wells.columns[2:]), wells.merge(pd.read_csv(folder / "platemap.csv"))
    wells.to_csv(tmp_path / "wells.csv", index=False)
    node, controls = t.ReadTable()(path=tmp_path / "wells.csv"), {"compound": "DMSO"}

    def theirs(wells, method):
        settings = {"features": features, "meta_features": ["well"], "samples": "compound == 'DMSO'", "method": method}
        each = (pycytominer.normalize(plate, **settings).set_axis(plate.index) for _, plate in wells.groupby("plate"))
        return pd.concat(each).sort_index()[features].to_numpy()

    with pytest.warns(UserWarning, match="no spread in .*'Nuclei_Children_Cells_Count'.* on plate 'Week"):
        ours = t.NormalizeToControls()(node, controls=controls).compute()
    with pytest.warns(UserWarning, match="no spread in .*'Cells_AreaShape_EulerNumber'"):
        robust = t.NormalizeToControls()(node, controls=controls, method="mad").compute()

    assert list(ours) == list(wells)
    assert_allclose(ours[features], theirs(wells, "standardize"), rtol=1e-7, atol=1e-7)
    # Its robust method is slow, and divides by 1e-18 where the controls have no spread.
    some = wells["plate"].isin(wells["plate"].unique()[::14]).to_numpy()
    has_spread = np.abs(wanted := theirs(wells[some], "mad_robustize")) < 1e9
    assert has_spread.mean() > 0.99
    assert_allclose(robust[features].to_numpy()[some][has_spread], wanted[has_spread], rtol=1e-5, atol=1e-7)
    known = ours.merge(pd.read_csv(folder / "BBBC021_v1_moa.csv")).query("compound != 'DMSO'")
    profiles = known.groupby(["compound", "concentration", "moa"])[features].mean()
    compounds, mechanisms = (profiles.index.get_level_values(name).to_numpy() for name in ("compound", "moa"))
    nearest = np.where(compounds[:, None] == compounds, -1, np.corrcoef(profiles)).argmax(axis=1)
    assert (np.sum(mechanisms[nearest] == mechanisms), len(mechanisms)) == (85, 103)


@pytest.mark.parametrize(("method", "centre", "spread"), [("standardize", 3, (14 / 3) ** 0.5), ("mad", 2, 1.4826)])
def test_each_plate_is_scaled_by_its_own_controls_and_keeps_its_rows(plates, method, centre, spread):
    wells = plates()

    both = t.Collect()(t.NormalizeToControls()(wells, controls=DMSO, method=method), wells).compute()

    assert_allclose(both["area"], (np.array([1, 2, 6, 9] * 2) - centre) / spread)
    assert both["area_1"].tolist()[-1] == 90
    assert both["dose"].tolist() == [0, 0, 0, 5] * 2


def test_what_describes_a_well_is_not_normalised(plates):
    summary = t.Aggregate()(plates(hours=[1, 2, 3, 4] * 2), by=["plate", "drug", "hours"], columns="area")
    cells = plates(label=[1, 2, 3, 4] * 2, nuclei_centroid_x=[4, 3, 2, 1] * 2, Metadata_Day=[1, 2, 3, 4] * 2)

    with pytest.warns(UserWarning, match="no spread in 'count', on"):
        wells = t.NormalizeToControls()(summary, controls=DMSO).compute()
    changed = t.NormalizeToControls()(cells, controls=DMSO).compute() != cells.compute()
    chosen = t.NormalizeToControls()(cells, controls=DMSO, columns="label").compute() != cells.compute()

    assert wells["hours"].tolist() == [1, 2, 3, 4] * 2
    assert wells["area_mean"].iloc[0] < 0
    assert (list(changed.columns[changed.any()]), list(chosen.columns[chosen.any()])) == (["area"], ["label"])


def test_a_constant_feature_and_one_without_values_are_named(plates):
    wells = plates(holes=[0.1, 0.1, 0.1, 2.1, 1, 2, 3, 4], rare=[1, np.inf, 3, 4, np.nan, np.nan, np.nan, 7])

    with pytest.warns(UserWarning, match="The controls have") as told:
        result = t.NormalizeToControls()(wells, controls=DMSO).compute()

    assert "no spread in 'holes', on plate 'a'" in str(told[0].message)
    assert "no values in 'rare', on plate 'b'" in str(told[1].message)
    assert_allclose(result["holes"][:4], [0, 0, 0, 2], atol=1e-12)
    assert_allclose(result["rare"], [-1, np.nan, 1, 2, *[np.nan] * 4])


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"drug": ["DMSO"] * 4 + ["x"] * 4}, {}, "fewer on plate 'b'"),
        ({"drug": ["DMSO", "x", "x", "x"] * 2}, {}, "fewer on plate 'a', 'b'"),
        ({}, {"controls": {"drug": "dmso"}}, "No row has 'dmso' in 'drug', which holds 'DMSO', 'x'"),
        ({}, {"controls": {}}, "controls must say which rows"),
        ({"plate": [*"aaaabbb", None]}, {}, "no value in 'plate'"),
        ({}, {"columns": "drug"}, "'drug' must hold numbers"),
    ],
)
def test_what_cannot_be_normalised_is_refused(plates, columns, settings, message):
    with pytest.raises(ValueError, match=message):
        t.NormalizeToControls()(plates(**columns), **{"controls": DMSO} | settings).compute()


def test_one_plate_needs_no_name_and_controls_may_be_wells(table):
    wells, controls = table(well=["A01", "A02", "A03"], area=[1, 3, 5]), {"well": ["a1", "A2"]}

    assert t.NormalizeToControls()(wells, controls=controls, by=None).compute()["area"].tolist() == [-1, 1, 3]
    with pytest.raises(ValueError, match="by=None for one plate"):
        t.NormalizeToControls()(wells, controls=controls).compute()


def test_z_prime_is_that_of_hand_arithmetic_with_the_best_feature_first(table):
    columns = {"same": [1, 2, 3, 1, 2, 3], "poor": [0, 2, 4, 8, 10, 12], "good": [99, 100, 101, 18, 20, 22]}
    wells = table(
        plate=[7] * 6 + [8] * 6, drug=[*"nnnppp", *"pppnnn"], **{key: 2 * each for key, each in columns.items()}
    )

    with pytest.warns(UserWarning, match="no Z′ for 'same', on plate '7', '8'"):
        scores = t.ScoreAssay()(wells, positive={"drug": "p"}, negative={"drug": "n"}).compute()

    assert list(scores)[:4] == ["plate", "feature", "z_prime", "ssmd"]
    assert list(scores.index[:4]) == ["7/good", "7/poor", "7/same", "8/good"]
    assert_allclose(scores["z_prime"], [1 - 9 / 80, 1 - 12 / 8, np.nan] * 2)
    assert_allclose(scores["ssmd"].iloc[[0, 3]], [-80 / 5**0.5, 80 / 5**0.5])
    with pytest.raises(ValueError, match="both positive and negative"):
        t.ScoreAssay()(wells, positive={"drug": ["n", "p"]}, negative={"drug": "n"}).compute()


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_saved_profile_goes_into_pycytominer_as_it_is(plates, tmp_path, pycytominer, suffix):
    wells = plates(well=["A01", "A02", "A03", "A04"] * 2, nuclei_area=[*range(8)], cytoplasm_x=[5, 1, 4, 1] * 2)
    path = tmp_path / f"profiles{suffix}"

    assert t.SaveProfiles()(wells, path=path).compute().equals(wells.compute())

    theirs = pycytominer.normalize(str(path), samples="Metadata_drug == 'DMSO'")
    ours = t.NormalizeToControls()(wells, controls=DMSO, by=None).compute()
    assert list(theirs)[:4] == ["Metadata_Plate", "Metadata_drug", "Metadata_dose", "Metadata_Well"]
    assert_allclose(theirs[["Cells_area", "Nuclei_area", "Cytoplasm_x"]], ours[["area", "nuclei_area", "cytoplasm_x"]])
    assert len(pycytominer.aggregate(pycytominer.cyto_utils.load_profiles(str(path)))) == 8


def test_two_columns_are_not_saved_under_one_name(plates, tmp_path):
    with pytest.raises(ValueError, match="'area', 'cells_area' would be saved under one name"):
        t.SaveProfiles()(plates(cells_area=[1] * 8), path=tmp_path / "profiles.csv").compute()


@pytest.mark.parametrize("twin", ["dmso", "DMSO "])
def test_a_control_that_is_spelt_in_two_ways_is_not_left_out_in_silence(plates, twin):
    wells = plates(drug=["DMSO", "DMSO", twin, "x"] * 2)

    with pytest.raises(ValueError, match=f"also holds '{twin}'"):
        t.NormalizeToControls()(wells, controls=DMSO).compute()
    both = t.NormalizeToControls()(wells, controls={"drug": ["DMSO", twin]}).compute()
    assert_allclose(both["area"].iloc[3], 6 / (14 / 3) ** 0.5)


def test_a_plate_maps_numbers_are_left_and_measurements_with_like_names_are_not(plates):
    described = ["hours", "Passage", "compound_id", "drug_conc", "time_h", "replicate_mean", "exposure_time", "dose_uM"]
    measured = ["doubling_time", "row_length", "field_area", "grid"]
    wells = plates(**dict.fromkeys(described + measured, [1, 2, 3, 4] * 2))

    changed = t.NormalizeToControls()(wells, controls=DMSO).compute() != wells.compute()

    assert list(changed.columns[changed.any()]) == ["area", *measured]


def test_the_measurements_of_an_earlier_summary_are_not_skipped(table):
    front = {"drug": ["DMSO", "DMSO", "x"], "serum": [1, 5, 10]}
    wells = table(**front, **{name: [1, 3, 5] for name in ("count_1", "area_mean", "count", "size_mean", "ratio")})

    result = t.NormalizeToControls()(wells, controls=DMSO, by=None).compute()

    assert result.iloc[2].tolist() == ["x", 10, 3, 3, 3, 3, 3]


def test_numbers_that_are_joined_to_a_summary_and_repeat_are_asked_about(plates, table, tmp_path):
    wells = t.Aggregate()(plates(well=[f"A{each}" for each in range(1, 9)]), by=["well", "drug"], columns="area")
    layout = table(well=[f"A0{each}" for each in range(1, 9)], serum=[1, 10] * 4)
    joined = t.JoinOnColumn()(wells, layout, join_column="well")

    with pytest.raises(ValueError, match="'serum' were added after Aggregate"):
        t.SaveProfiles()(joined, path=tmp_path / "profiles.csv").compute()
    t.SaveProfiles()(t.SelectColumns()(joined, rename={"serum": "Metadata_serum"}), path=tmp_path / "a.csv").compute()
    assert pd.read_csv(tmp_path / "a.csv")["Metadata_serum"].tolist() == [1, 10] * 4


def test_a_warning_names_each_features_own_plates_and_stays_short(plates):
    empty = {f"f{number}": [np.nan] * 4 + [1, 2, 3, 4] for number in range(800)}

    with pytest.warns(UserWarning, match="no values") as told:
        t.NormalizeToControls()(plates(**empty, rare=[1, 2, 3, 4] + [np.nan] * 4), controls=DMSO).compute()

    assert "'f7' and 792 more, on plate 'a'; 'rare', on plate 'b'." in str(told[0].message)
