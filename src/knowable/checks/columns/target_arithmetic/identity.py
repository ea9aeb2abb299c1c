"""An identity that gives the target: which of its columns are at fault, and how it is written."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from knowable.findings import Name, Share, Text
from knowable.stats.variables import Variable

# An identity must give this share of the target's variance. What is left allows for rounding, and
# is far less than a merely good predictor leaves.
EXACT = 0.999
# The usual rule of thumb: with fewer rows for each fitted number, a close fit may be an accident.
ROWS_PER_TERM = 10


@dataclass(frozen=True)
class Identity:
    form: Literal["sum", "product", "difference", "ratio", "look-up", "band", "choice"]
    """A difference or ratio gives a class by a threshold. A band is cut from the target.

    In a choice, the class picks the first term from among the others.
    """
    terms: Mapping[Variable, float]
    """Each column with its weight, or its power in a product."""
    holds: float = 1.0
    """The share of the variance that it gives, or with `by_rows`, of the rows on which it holds."""
    constant: float = 0.0
    """What a sum adds, what a product is multiplied by, or the threshold."""
    by_rows: bool = False

    def at_fault(self, suspect_by_name: Collection[Variable]) -> list[Variable]:
        """A whole is at fault, and not the other parts that are taken from it.

        Where the signs do not show which column is the whole, the names may.
        """
        variables = list(self.terms)
        if self.form == "choice":
            return variables[:1]
        added = [variable for variable, weight in self.terms.items() if weight > 0]
        if self.form in ("sum", "product") and 0 < len(added) < len(variables):
            return added
        if self.form in ("product", "difference", "ratio"):
            return [variable for variable in variables if variable in suspect_by_name] or variables
        return variables

    def describe(self, target: Name) -> Text:
        names = tuple(Name(variable.name) for variable in self.terms)
        if self.form == "look-up":
            return Text("Knowing {names} fixes {target}.", names=names, target=target)
        if self.form == "choice":
            says = "{picked} is whichever of {names} belongs to the row's {target}, on {holds} of the rows tried."
            holds = Share(self.holds)
            return Text(says, picked=names[0], names=names[1:], target=target, holds=holds)
        if self.form == "band":
            says = "Each value of {names} belongs to its own range of {target}, as if cut from it."
            return Text(says, names=names, target=target)
        if self.by_rows:
            says = self._equation() + ", on {holds} of the rows tried."
        else:
            says = self._equation() + ", which gives {holds} of its variance."
        values = {f"x{position}": name for position, name in enumerate(names)}
        # Rounding keeps an exact fit from being shown as ">99.9%".
        return Text(says, target=target, holds=Share(round(self.holds, 9)), **values)

    def _equation(self) -> str:
        """A template in which {x0}, {x1} and so on stand for the columns."""
        terms = sorted(enumerate(self.terms.values()), key=lambda term: -term[1])
        written = ""
        if self.form == "sum":
            for position, weight in terms:
                term = f"{abs(weight):.4g} * {{x{position}}}".removeprefix("1 * ")
                written += _sign(weight) + term
            if _number(abs(self.constant)) != "0":
                written += _sign(self.constant) + _number(abs(self.constant))
            return "{target} = " + written.removeprefix(" + ").lstrip()
        if self.form == "product":
            for position, power in terms:
                written += " / " if power < 0 else " * "
                written += f"{{x{position}}}^{_number(abs(power))}".removesuffix("^1")
            return "{target} = " + f"{self.constant:.4g}{written}".removeprefix("1 * ")
        operator = "-" if self.form == "difference" else "/"
        return f"{{target}} is whether {{x0}} {operator} {{x1}} exceeds {_number(self.constant)}"


def _sign(value: float) -> str:
    return " - " if value < 0 else " + "


def _number(value: float) -> str:
    return f"{round(value, 3):z.4g}"
