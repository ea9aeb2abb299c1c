"""What the checks of feature code share."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from knowable.checks.registry import Need
from knowable.findings import Extras, Finding, Name, Private, Text, Value, Verdict, sentences
from knowable.tables import Data
from knowable.tables.data import once

if TYPE_CHECKING:
    from knowable.execution.probe.comparing import Output
    from knowable.execution.probe.controls import Probe
    from knowable.execution.probe.private_names import PrivateNames
    from knowable.stats.variables import Mask

CODE = Need("feature code (knowable probe)", lambda data: data.code)


@dataclass(frozen=True)
class Named:
    """Output columns as a report may name them."""

    columns: tuple[str, ...]
    words: tuple[Value, ...]


def named(data: Data, features: Iterable[str]) -> Named:
    aliases = {name: _private_names(data).alias(name) for name in features}
    return Named(
        tuple(alias or name for name, alias in aliases.items()),
        tuple(Private(name) if alias else Name(name) for name, alias in aliases.items()),
    )


@once
def _private_names(data: Data) -> "PrivateNames":
    from knowable.execution.probe.controls import probe_of
    from knowable.execution.probe.private_names import PrivateNames

    return PrivateNames(probe_of(data).runner)


def caveats(
    probe: "Probe", convicted: Collection[str], failures: Sequence[str], compared: int
) -> Iterator[Finding]:
    """All that keeps the rest of the features from being clear."""
    data = probe.runner.data
    if probe.unsteady:
        yield unchecked(
            named(data, probe.unsteady),
            "{names} {names:differs|differ} between two runs on the same data: the code is not deterministic.",
            "Fix the seed, and break ties in any sort.",
            0,
        )
    if outside := [name for name in probe.outside if name not in convicted]:
        yield unchecked(
            named(data, outside),
            "{names} {names:does|do} not follow the tables that the code is given, so it may read its own.",
            "Take all data from the arguments, and declare each table as a source.",
            0,
        )
    if tied := [name for name in probe.runner.changed_by_chance if name not in convicted]:
        yield unchecked(
            named(data, tied),
            "{names} {names:takes|take} one of several records from the same time, and which one is left to chance.",
            "Break ties in the sort or the join, by a further column or with a stable sort.",
            compared,
        )
    if failures:
        says = Text(
            "The code fails on {n:run} with cut data: {why}",
            n=len(failures),
            why=Private(failures[0]),
        )
        remedy = Text("Let it take empty labels and fewer rows, as it must in use.")
        yield Finding(Verdict.UNCHECKED, says, remedy, counts={"compared": compared})
    if not (probe.features or probe.unsteady):
        says = Text("The code returns no feature, only columns that the model does not use.")
        yield Finding(Verdict.UNCHECKED, says, counts={"compared": 0})


def unchecked(features: Named, says: str, remedy: str, compared: int) -> Finding:
    return Finding(
        Verdict.UNCHECKED,
        Text(says, names=features.words),
        Text(remedy),
        columns=features.columns,
        counts={"compared": compared},
    )


def left_out(rows: "Mask", lacking: str, compared: int) -> Iterator[Finding]:
    """The finding for examples that no run could speak for."""
    if count := int(rows.sum()):
        yield Finding(
            Verdict.UNCHECKED,
            Text("{n:example} with no {lacking} could not be compared.", n=count, lacking=lacking),
            Text("Give each example its {lacking}, or leave it out.", lacking=lacking),
            counts={"compared": compared, "unchecked": count, "total": len(rows)},
            causes=("missing-key",),
        )


def clear(probe: "Probe", says: Text, counts: dict[str, int]) -> Finding:
    """A clear finding, which says what it does not vouch for."""
    whole, limits = probe.runner.whole, []
    if probe.passed_through:
        limit = "{n:feature} {n:is|are} only passed through, and how {n:it was|they were} made is not verified."
        limits.append(Text(limit, n=len(probe.passed_through)))
    if absent := int((whole.given & ~whole.returned).sum()):
        limits.append(Text("The code returns no row for {n:example}.", n=absent))
    return Finding(Verdict.CLEAR, sentences(says, *limits), counts=counts)


def about_the_outputs(data: Data) -> Extras:
    from knowable.execution.probe.controls import probe_of

    probe, notes = probe_of(data), []
    if probe.passed_through:
        says = "Only passed through from the examples: {names}. How they were made is not verified."
        notes.append(Text(says, names=named(data, probe.passed_through).words))
    if probe.unused:
        says = "Returned, but not tested, since the study keeps them from the model: {names}."
        notes.append(Text(says, names=named(data, probe.unused).words))
    return Extras(notes)


def cell(output: "Output", feature: str, row: int) -> Value:
    if feature not in output.features:
        return "(no such column)"
    if not output.returned[row]:
        return "(no such row)"
    value = output.features[feature][row]
    if value is None or value != value:
        return Private("(missing)")
    return Private(f"{value:.8g}" if isinstance(value, float) else str(value))
