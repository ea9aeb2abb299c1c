"""The findings and the wording that both checks of feature code share."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from knowable.execution.probe.comparing import Output
from knowable.execution.probe.controls import Probe
from knowable.findings import Extras, Finding, Name, Private, Text, Value, Verdict, sentences
from knowable.stats.variables import Mask

MORE_RUNS = "Allow more with --runs."


class FeatureNames(NamedTuple):
    """Output columns as a report may name them."""

    columns: tuple[str, ...]
    """For a finding's `columns`, with an alias in place of each private name."""
    words: tuple[Value, ...]
    """For its text, where a private name is hidden whenever identifiers are."""


def feature_names(probe: Probe, features: Iterable[str]) -> FeatureNames:
    aliases = {name: probe.private_names.alias(name) for name in features}
    columns = tuple(alias or name for name, alias in aliases.items())
    words = tuple(Private(name) if alias else Name(name) for name, alias in aliases.items())
    return FeatureNames(columns, words)


def caveats(
    probe: Probe, leaking: Collection[str], failures: Sequence[str], compared: int
) -> Iterator[Finding]:
    """The reasons why features that are not known to be `leaking` still cannot be called clear."""
    if probe.nondeterministic:
        says = "{names} {names:differs|differ} between two runs on the same data: the code is not deterministic."
        remedy = "Fix the seed, and break ties in any sort."
        yield unchecked_features(probe, probe.nondeterministic, says, remedy, compared=0)
    if external := [name for name in probe.external if name not in leaking]:
        says = "{names} {names:does|do} not follow the tables that the code is given, so it may read its own."
        remedy = "Take all data from the arguments, and declare each table as a source."
        yield unchecked_features(probe, external, says, remedy, compared=0)
    if tied := [name for name in probe.runner.moved_with_ties if name not in leaking]:
        says = "{names} {names:takes|take} one of several records from the same time, and which one is left to chance."
        remedy = "Break ties in the sort or the join, by a further column or with a stable sort."
        yield unchecked_features(probe, tied, says, remedy, compared)
    if failures:
        says = "The code fails on {n:run} with cut data: {why}"
        remedy = "Let it take empty labels and fewer rows, as it must in use."
        yield unchecked(says, remedy, compared, n=len(failures), why=Private(failures[0]))
    if not (probe.features or probe.nondeterministic):
        says = "The code returns no feature, only columns that the model does not use."
        yield Finding(Verdict.UNCHECKED, Text(says), counts={"compared": 0})


def unchecked(says: str, remedy: str, compared: int, **values: Value) -> Finding:
    counts = {"compared": compared}
    return Finding(Verdict.UNCHECKED, Text(says, **values), Text(remedy), counts=counts)


def unchecked_features(
    probe: Probe, features: list[str], says: str, remedy: str, compared: int
) -> Finding:
    """`says` has the placeholder `names` for the features."""
    names = feature_names(probe, features)
    return replace(unchecked(says, remedy, compared, names=names.words), columns=names.columns)


def not_compared(rows: Mask, lacking: str, compared: int) -> Iterator[Finding]:
    """The finding for examples that no run could test, if there are any."""
    if count := int(rows.sum()):
        yield Finding(
            Verdict.UNCHECKED,
            Text("{n:example} with no {lacking} could not be compared.", n=count, lacking=lacking),
            Text("Give each example its {lacking}, or leave it out.", lacking=lacking),
            counts={"compared": compared, "unchecked": count, "total": len(rows)},
            causes=("missing-key",),
        )


def clear(probe: Probe, says: str, **counts: int) -> Finding:
    """A clear finding, which says what it does not vouch for. `counts` must include `examples`."""
    baseline, parts = probe.runner.baseline, [Text(says, **counts)]
    if probe.passed_through:
        limit = "{n:feature} {n:is|are} only passed through, and how {n:it was|they were} made is not verified."
        parts.append(Text(limit, n=len(probe.passed_through)))
    if absent := int((baseline.given & ~baseline.returned).sum()):
        parts.append(Text("The code returns no row for {n:example}.", n=absent))
    counts["compared"] = counts["examples"]
    return Finding(Verdict.CLEAR, sentences(*parts), counts=counts)


def notes_on_outputs(probe: Probe) -> Extras:
    notes = []
    if probe.passed_through:
        says = "Only passed through from the examples: {names}. How they were made is not verified."
        notes.append(Text(says, names=feature_names(probe, probe.passed_through).words))
    if probe.unused:
        says = "Returned, but not tested, since the study keeps them from the model: {names}."
        notes.append(Text(says, names=feature_names(probe, probe.unused).words))
    return Extras(notes)


def shown_value(output: Output, feature: str, row: int) -> Value:
    """One value of one run, for a table of evidence."""
    if feature not in output.features:
        return "(no such column)"
    if not output.returned[row]:
        return "(no such row)"
    value = output.features[feature][row]
    if value is None or value != value:  # Only NaN differs from itself.
        return Private("(missing)")
    # Eight digits show a change of one part in a million, below which fractions count as equal.
    return Private(f"{value:.8g}" if isinstance(value, float) else str(value))
