"""What the checks of feature code share."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from knowable.checks.registry import Need
from knowable.findings import Finding, Name, Private, Text, Verdict

if TYPE_CHECKING:
    from knowable.learning.probing.controls import Probe

CODE = Need("feature code (knowable probe)", lambda data: data.code)


def caveats(
    probe: "Probe", convicted: Collection[str], failures: Collection[str]
) -> Iterator[Finding]:
    """All that keeps the rest of the features from being clear."""
    if probe.unsteady:
        yield unchecked(
            probe.unsteady,
            "{names} {names:differs|differ} between two runs on the same data: the code is not deterministic.",
            "Fix the seed, and break ties in any sort.",
        )
    if outside := [name for name in probe.outside if name not in convicted]:
        yield unchecked(
            outside,
            "{names} {names:does|do} not follow the tables that the code is given, so it may read its own.",
            "Take all data from the arguments, and declare each table as a source.",
        )
    if failures:
        says = Text(
            "The code fails on {n:run} with cut data: {why}",
            n=len(failures),
            why=Private(next(iter(failures))),
        )
        yield Finding(
            Verdict.UNCHECKED,
            says,
            Text("Let it take empty labels and fewer rows, as it must in use."),
        )
    if not (probe.steady or probe.unsteady):
        yield Finding(
            Verdict.UNCHECKED, Text("The code computes nothing: it only passes columns through.")
        )


def unchecked(features: Collection[str], says: str, remedy: str) -> Finding:
    names = tuple(map(Name, features))
    return Finding(
        Verdict.UNCHECKED, Text(says, names=names), Text(remedy), columns=tuple(features)
    )


def cell(value: object) -> Private:
    missing = value is None or value != value
    return Private(
        "(missing)" if missing else f"{value:.8g}" if isinstance(value, float) else str(value)
    )
