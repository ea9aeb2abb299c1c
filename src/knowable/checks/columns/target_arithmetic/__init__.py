from collections.abc import Iterator
from typing import TYPE_CHECKING

from knowable.checks.columns._screen import about_columns, screen
from knowable.findings import Finding, Name, Share, Text, Verdict

if TYPE_CHECKING:
    from knowable.checks.columns._column_screens import ColumnScreens

    from .search import Identity


@screen(
    "target-arithmetic", "No few columns give the target by arithmetic or look-up.", precedence=70
)
def target_arithmetic(screens: "ColumnScreens") -> Iterator[Finding]:
    """A few columns give the target, or nearly, by sum, difference, ratio or look-up.

    A bill's total holds the tip, and the casual and registered riders add up to all riders. The
    model then learns bookkeeping. The check finds weighted sums and products of up to six columns,
    signed sums of up to three that are exact on a quarter of the rows, classes that are a
    comparison of two columns or a look-up of up to three, and grades cut from the target. Where the
    target is a whole less its other parts, only the whole is named as at fault.

    Leave out what contains the target, or subtract the target's part from it.
    """
    for identity, at_fault in screens.identities:
        says = _describe(identity, Name(screens.sample.target.variable.name))
        rest = [variable.column for variable, _ in identity.terms if variable not in at_fault]
        yield about_columns(screens.data, Verdict.SUSPECT, says, [v.column for v in at_fault], rest)


def _describe(identity: "Identity", target: Name) -> Text:
    names = tuple(Name(variable.name) for variable, _ in identity.terms)
    if identity.form == "look-up":
        return Text("Knowing {names} fixes {target}.", names=names, target=target)
    if identity.form == "band":
        says = "Each value of {names} belongs to its own range of {target}, as if cut from it."
        return Text(says, names=names, target=target)
    terms = sorted(enumerate(weight for _, weight in identity.terms), key=lambda term: -term[1])
    if identity.form == "sum":
        written = [f"{_signed(weight)}{{x{place}}}" for place, weight in terms]
        formula = "{target} = " + "".join(written).removeprefix(" + ").lstrip()
        formula += f" {'-' if identity.constant < 0 else '+'} {_number(abs(identity.constant))}".removesuffix(
            " + 0"
        ).removesuffix(" - 0")
    elif identity.form == "product":
        written = [
            f"{' /' if power < 0 else ' *'} {{x{place}}}^{_number(abs(power))}".removesuffix("^1")
            for place, power in terms
        ]
        formula = "{target} = " + f"{identity.constant:.4g}{''.join(written)}".removeprefix("1 * ")
    else:
        operator = "-" if identity.form == "difference" else "/"
        formula = (
            f"{{target}} is whether {{x0}} {operator} {{x1}} exceeds {_number(identity.constant)}"
        )
    extent = (
        ", on {holds} of the rows tried."
        if identity.by_rows
        else ", which gives {holds} of its variance."
    )
    values = {f"x{place}": name for place, name in enumerate(names)}
    return Text(formula + extent, target=target, holds=Share(round(identity.holds, 9)), **values)


def _signed(weight: float) -> str:
    size = f"{abs(weight):.4g}"
    return (" - " if weight < 0 else " + ") + ("" if size == "1" else f"{size} * ")


def _number(value: float) -> str:
    return f"{round(value, 3) + 0:.4g}"
