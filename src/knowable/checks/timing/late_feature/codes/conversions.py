"""The changes of unit that a feature may have applied to its records' values."""

from typing import NamedTuple

import numpy as np

from knowable.stats.variables import Floats


class Conversion(NamedTuple):
    words: str
    factor: float
    origin: float = 0
    above: float = -1e300
    """Lower values are in the new unit already, and stay as they are."""

    def sql(self, value: str) -> str:
        converted = f"({value} - {self.origin}) * {self.factor:.17e}"
        return f"CASE WHEN {value} > {self.above:e} THEN {converted} ELSE {value} END"

    def applied(self, values: Floats) -> Floats:
        return np.where(values > self.above, (values - self.origin) * self.factor, values)

    def undone(self, values: Floats) -> Floats:
        return values / self.factor + self.origin


CONVERSIONS = (
    # No living body has 50 degrees Celsius, or 50 Fahrenheit.
    Conversion("in degrees Celsius", 5 / 9, origin=32, above=50),
    Conversion("in kilograms", 0.45359237),
    Conversion("in centimetres", 2.54),
    Conversion("divided by 100", 0.01),
    Conversion("divided by 1,000", 0.001),
    Conversion("in µmol/L of creatinine", 88.4),
    Conversion("in mmol/L of glucose", 1 / 18),
)
