import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from bioimageflow_nb import tools as t
from bioimageflow_nb.tools.profiles.curves import fit_curve

DOSES = np.repeat([0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30], 3)
NAMES = ["ec50", "hill", "top", "bottom"]


def logistic(dose, ec50, hill, top, bottom):
    return bottom + (top - bottom) / (1 + (ec50 / dose) ** hill)


def noise(seed, size=3):
    return np.random.default_rng(seed).normal(0, size, len(DOSES))


@pytest.mark.parametrize("hill", [1.3, -0.9])
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_the_fit_and_its_intervals_are_scipys_in_any_unit(table, hill, unit):
    responses = logistic(DOSES, 0.5, hill, 120, 20) + noise(0)
    values, spread = optimize.curve_fit(
        lambda dose, middle, *rest: logistic(dose, np.exp(middle), *rest), DOSES, responses, [0, hill, 120, 20]
    )
    wanted = values[:, None] + np.sqrt(np.diag(spread))[:, None] * stats.t.ppf(0.975, 20) * [0, -1, 1]
    wanted[0], wanted[2:] = np.exp(wanted[0]) * unit, wanted[2:] * unit
    wells = table(dose=(DOSES * unit).tolist(), y=(responses * unit).tolist())

    fit = t.FitDoseResponse()(wells, dose="dose", response="y").compute().iloc[0]

    assert_allclose([[fit[name + end] for end in ("", "_low", "_high")] for name in NAMES], wanted, rtol=1e-3)
    assert (fit["points"], fit["note"]) == (24, "")


def test_the_interval_holds_the_true_ec50_19_times_in_20():
    curves = [fit_curve(DOSES, logistic(DOSES, 0.5, 1, 100, 0) + noise(seed, 8)) for seed in range(200)]

    assert 0.91 < np.mean([each.estimates["ec50"][1] < 0.5 < each.estimates["ec50"][2] for each in curves]) < 0.99


def test_noise_hardly_ever_gets_an_ec50():
    assert sum(bool(fit_curve(DOSES, noise(seed)).estimates) for seed in range(100)) <= 1


@pytest.mark.parametrize(
    ("doses", "responses", "note"),
    [
        (DOSES, 0 * DOSES + 0.1, "No clear response"),
        (DOSES, noise(1), "No clear response"),
        (DOSES, 5 * DOSES + noise(1), "do not enclose"),
        (DOSES, 5 * DOSES, "do not enclose"),
        (DOSES, np.log(DOSES), "does not level off"),
        (DOSES, logistic(DOSES, 0.002, 1, 1000, 0) + noise(1), "do not enclose"),
        (DOSES, 100.0 * (DOSES > 2), "jumps between 1 and 3"),
        (DOSES, 100 * np.exp(-(np.log(DOSES / 2) ** 2) / 3) + noise(1), "not sigmoid"),
        (DOSES[:9], DOSES[:9], "takes 4 doses"),
        (DOSES[:0], DOSES[:0], "takes 4 doses"),
    ],
)
def test_there_is_no_number_where_the_data_support_none(doses, responses, note):
    curve = fit_curve(doses, responses)

    assert note in curve.note
    assert not curve.estimates


def test_drugs_are_ranked_and_share_the_controls(table):
    drugs = {
        "flat": noise(1),
        "late": 5 * DOSES,
        "weak": logistic(DOSES, 2, 1, 90, 0),
        "strong": logistic(DOSES, 0.1, -1, 0, -50),
    }
    wells = table(
        drug=["DMSO"] * 2 + np.repeat(list(drugs), len(DOSES)).tolist() + ["weak", "lost"],
        dose=[None] * 2 + list(map(str, np.tile(DOSES, 4))) + ["1", "1"],
        y=[0, 0, *np.concatenate(list(drugs.values())).tolist(), np.nan, np.nan],
    )

    fits = t.FitDoseResponse()(wells, dose="dose", response="y", by="drug", controls={"drug": "DMSO"}).compute()

    assert list(fits)[:4] == ["drug", "ec50", "ec50_low", "ec50_high"]
    assert fits["drug"].tolist() == ["strong", "weak", "late", "flat", "lost"]
    assert fits["points"].tolist() == [26, 26, 26, 26, 2]
    assert_allclose(fits[NAMES][:3], [[0.1, -1, 0, -50], [2, 1, 90, 0], [np.nan] * 4], atol=1e-4)
    assert fits.loc["late", "effect"] == 150


def test_logarithms_of_doses_are_refused(table):
    with pytest.raises(ValueError, match=r"holds -6.0. Give the doses, and not their logarithms"):
        t.FitDoseResponse()(table(dose=[-6, 1], y=[1, 2]), dose="dose", response="y").compute()


@pytest.mark.parametrize(
    ("columns", "ec50", "unit"),
    [
        ({"dose": ["0", "10nM", "100 nM", "0,3 µM", "1 uM", "3 μM", "0.01 mM"]}, 0.5, "µM"),
        ({"dose": [f"{each} nM" for each in (0, 10, 100, 300, 1000, 3000, 10000)]}, 500, "nM"),
        (
            {"dose": [0, 10, 100, 300, 1, 3, 10], "unit_1": [None, *["nM"] * 3, *["µM"] * 3], "unit": ["µm"] * 7},
            0.5,
            "µM",
        ),
    ],
)
def test_doses_may_have_units(table, columns, ec50, unit):
    responses = [dose / (dose + 0.5) for dose in (0, 0.01, 0.1, 0.3, 1, 3, 10)]

    fit = t.FitDoseResponse()(table(**columns, y=responses), dose="dose", response="y").compute().iloc[0]

    assert (fit["ec50"], fit["ec50_unit"]) == (pytest.approx(ec50, rel=1e-4), unit)


@pytest.mark.parametrize(
    ("other", "message"),
    [("2 ng/mL", "'µM', 'µg/mL', which"), ("2", "'', 'µM', which"), ("1,500 nM", "got '1,500 nM'"), ("1:10", "got")],
)
def test_doses_that_cannot_be_compared_are_refused(table, other, message):
    with pytest.raises(ValueError, match=message):
        t.FitDoseResponse()(table(dose=["1 µM", other], y=[1, 2]), dose="dose", response="y").compute()


def test_a_curve_takes_the_controls_of_its_own_plate_and_no_unlisted_well(table):
    doses = [0.1, 0.3, 1, 3, 10]
    rise = [0, 0, *(dose / (dose + 1) for dose in doses), 99]
    columns = {"drug": ["DMSO", "DMSO", *"xxxxx", None] * 2, "dose": [None, None, *doses, None] * 2}
    wells = table(**columns, plate=[1] * 8 + [2] * 8, y=[*rise, *(5 + each for each in rise)])

    fits = t.FitDoseResponse()(wells, dose="dose", response="y", by=["plate", "drug"], controls={"drug": "DMSO"})

    found = fits.compute().sort_values("plate")[["ec50", "bottom", "points"]]
    assert_allclose(found, [[1, 0, 7], [1, 5, 7]], atol=1e-4)
