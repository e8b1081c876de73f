"""Doses as people type them: "100 nM" beside "0,5 µM", or numbers beside a column of units."""

import math
import re
import unicodedata
from typing import TYPE_CHECKING, Any, NamedTuple

from bioimageflow_nb.core.columns import values_of
from bioimageflow_nb.tools.tables.base import column_of, listed

if TYPE_CHECKING:
    import pandas as pd

_MICRO = {"": 6, "m": 3, "u": 0, "n": -3, "p": -6, "f": -9}  # Powers of ten.
# For each spelling, the unit that it can be converted to and the power of ten that does so.
_UNITS = {
    prefix + name: (common, power)
    for name, common in {"m": "µM", "mol/l": "µM", "g/ml": "µg/mL"}.items()
    for prefix, power in _MICRO.items()
}
_DOSE = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*((?:[^\W\d_]|%)\D*)?")
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


class Dose(NamedTuple):
    amount: float
    unit: str = ""


def doses_of(df: "pd.DataFrame", name: str) -> list[Dose]:
    """That of each row. They keep their unit if they have only one, and are otherwise in µM or µg/mL where possible."""
    values = values_of(column_of(df, name))
    read = {value: parse_dose(value) for value in dict.fromkeys(values)}
    if unread := [value for value, dose in read.items() if dose is None]:
        raise ValueError(
            f"'{name}' must hold numbers, which may have a unit, as in 0.5 µM or 1500 nM; got {listed(unread)}."
        )
    doses = [dose for value in values if (dose := read[value])]
    doses = [Dose(dose.amount, dose.unit or unit) for dose, unit in zip(doses, _units_beside(df, name), strict=True)]
    return doses if len({dose.unit for dose in doses if dose.amount > 0}) < 2 else list(map(in_common_unit, doses))


def parse_dose(value: Any) -> Dose | None:
    """
    >>> [parse_dose(each) for each in ("0,5 µM", 2, "1,500 nM")]
    [Dose(amount=0.5, unit='µM'), Dose(amount=2.0, unit=''), None]
    """
    if value is None or isinstance(value, int | float):
        return Dose(math.nan if value is None else float(value))
    if not (match := _DOSE.fullmatch(str(value).strip())) or _MAY_BE_THOUSANDS.fullmatch(match[1]):
        return None
    return Dose(float(match[1].replace(",", ".")), match[2] or "")


def in_common_unit(dose: Dose) -> Dose:
    """
    >>> in_common_unit(Dose(300, "nM")), in_common_unit(Dose(2, "Gy"))
    (Dose(amount=0.3, unit='µM'), Dose(amount=2.0, unit='Gy'))
    """
    unit, power = _UNITS.get(_spelling(dose.unit), (dose.unit, 0))
    return Dose(float(f"{dose.amount * 10.0**power:.12g}"), unit)  # Rounded, so that 300 nM equals 0.3 µM.


def _spelling(unit: str) -> str:
    return unicodedata.normalize("NFKC", unit).lower().replace("μ", "u").replace(" ", "")


def _units_beside(df: "pd.DataFrame", name: str) -> list[str]:
    """A column `unit` may instead be that of lengths, in which case a join or `Aggregate` has numbered the other."""
    for column in df.columns:
        if re.fullmatch(rf"({re.escape(name)}[\W_])?units?(_\d+)?", str(column), re.IGNORECASE):
            units = [str(each or "").strip() for each in values_of(df[column])]
            if any(_spelling(unit) in _UNITS for unit in set(units) - {"µm"}):
                return units
    return [""] * len(df)
