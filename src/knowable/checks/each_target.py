"""Runs a check once for each target, and gives one finding for a cause that several of them share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from itertools import chain, zip_longest

from knowable.checks.registry import CheckFunction
from knowable.findings import Extras, Finding, Name, SplitAgain, Text, Verdict, sentences
from knowable.tables import Data
from knowable.tables.single_targets import single_targets

Results = Iterable[Finding | Extras]


def for_each_target(function: CheckFunction) -> CheckFunction:
    """For a check that looks at `examples.target`. It sees a survival target's event and time apart."""

    @wraps(function)
    def run(data: Data) -> Results:
        if len(data.examples.outcome_columns) < 2:
            return function(data)
        pairs = zip(data.examples.outcome_columns, single_targets(data), strict=True)
        by_target = {column.name: list(function(single)) for column, single in pairs}
        return over_targets(by_target, survival=bool(data.examples.follow_up))

    return run


def for_each_label(function: CheckFunction) -> CheckFunction:
    """Like `for_each_target`, for a check that takes a survival target whole."""
    for_each = for_each_target(function)

    @wraps(function)
    def run(data: Data) -> Results:
        return function(data) if data.examples.follow_up else for_each(data)

    return run


def over_targets(
    by_target: Mapping[str, Sequence[Finding | Extras]], *, survival: bool = False
) -> Iterator[Finding | Extras]:
    """With `survival`, the two parts are one target, which the findings need not name."""
    extras = [
        (target, result)
        for target, results in by_target.items()
        for result in results
        if isinstance(result, Extras)
    ]
    if ranked := [extra.ask_first for _, extra in extras if extra.ask_first]:
        # What each target leans on most comes before what any leans on next.
        in_turn = dict.fromkeys(filter(None, chain(*zip_longest(*ranked))))
        yield Extras(ask_first=tuple(in_turn)[: max(map(len, ranked))])
    for target, extra in extras:
        questions = [_about([target], question) for question in extra.questions]
        yield extra if survival else replace(extra, questions=questions)
    found = [
        (target, result)
        for target, results in by_target.items()
        for result in results
        if isinstance(result, Finding)
    ]
    # A proof comes before a suspicion, and a finding before those on some of its columns.
    found.sort(key=lambda pair: (pair[1].verdict.rank, pair[1].is_minor, -len(pair[1].columns)))
    if not found[0][1].needs_attention:
        for source in dict.fromkeys(finding.source for _, finding in found):
            own = [pair for pair in found if pair[1].source == source]
            yield own[0][1] if survival else _quiet(own, len(by_target))
        return
    causes: list[tuple[Finding, dict[str, Finding]]] = []
    for target, finding in (pair for pair in found if pair[1].needs_attention):
        same = (by for first, by in causes if target not in by and _covers(first, finding))
        if (by := next(same, None)) is None:
            causes.append((finding, {target: finding}))
        else:
            by[target] = finding
    for first, by in causes:
        alike = [target for target, finding in by.items() if finding.says == first.says]
        # What is found whatever the target is, such as a scaler, is about none of them.
        if survival or len(alike) == len(by_target):
            yield first
            continue
        others = tuple(Name(target) for target in by if target not in alike)
        also = Text("The same check finds it for {others} too.", others=others) if others else None
        yield replace(first, says=sentences(_about(alike, first.says), also))


def _covers(first: Finding, other: Finding) -> bool:
    """Whether mending `first` would leave nothing of `other`."""
    if isinstance(first.repair, SplitAgain) and isinstance(other.repair, SplitAgain):
        return first.columns == other.columns
    if first.source != other.source:
        return False
    if not other.columns:
        return (
            first.verdict == other.verdict
            and first.says == other.says
            and first.counts == other.counts
        )
    return first.verdict is not Verdict.UNCHECKED and {*other.columns} <= {*first.columns}


def _about(targets: Sequence[str], says: Text) -> Text:
    if {*targets} <= {*says.names()}:
        return says
    names = tuple(map(Name, targets))
    return Text("For the {names:target|targets} {names}: {says}", names=names, says=says)


def _quiet(found: Sequence[tuple[str, Finding]], targets: int) -> Finding:
    """One clear finding, which says for which targets the check was skipped, or what differs."""
    wordings: dict[str, tuple[Text, list[str]]] = {}
    for target, finding in found:
        wordings.setdefault(repr(finding.says), (finding.says, []))[1].append(target)
    first = found[0][1]
    if len(wordings) == 1 and len(found) >= targets:
        return first
    return replace(first, says=sentences(*(_about(to, says) for says, to in wordings.values())))
