"""Recomputes features from their records, to see whether they read past the boundary.

`guesses` and `codes` propose recipes, and `spans` their windows. `screening` tries them on the few
examples that `histories` holds in memory, and `trials` tries the best on every row. `rounds` repeats
those steps, and `recognising` does so for each source. `outcomes` decides what a search has shown,
and `faults` puts that in words. `formulas` takes the features that are left. All need numpy, so they
are imported only when the check runs.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from knowable.checks.needs import FEATURES
from knowable.checks.registry import Need, Passes, check
from knowable.checks.wording import BREAKDOWN_ROWS, named
from knowable.engines import Column
from knowable.findings import Evidence, Extras, Finding, Name, Text, Verdict, sentences
from knowable.tables import Data

from .placed import count_placed
from .reproduced import reproduced

if TYPE_CHECKING:
    from .outcomes import Recognised

_RECORDS = Need(
    'a recipe in [columns], or a source with role = "history"',
    lambda data: _histories(data) or any(spec.has_recipe for spec in data.examples.bins.values()),
)


@check(
    "late-feature",
    _RECORDS,
    FEATURES,
    family="timing",
    leakage="time",
    answers="record-times",
    precedence=30,
    judges_features=True,
    passes=Passes(6, role="history", whole_rows=True),
)
def late_feature(data: Data) -> Iterator[Finding | Extras]:
    """A feature's values can be reproduced only from records that came too late for the prediction.

    A recipe in `[columns]` says how a feature is computed from a source of records, such as the
    number of lab tests in the last 30 days. The check computes each recipe again, from the records
    that `moment.boundary` allows at the prediction time. If the table holds other values, the check
    tries the usual mistakes, to see which one gives those values:

    - Including day 0, the day of the prediction.
    - Reading some days past the prediction time, or up to the end of the outcome's horizon.
    - Going by when an event happened, and not by when its record became available.
    - Reading the whole history.
    - Giving 0 to entities that have only later records, and an empty cell to those that have none.
    - For `days-covered` and `duration`, reading an interval that starts in time up to its later
      end.

    A mistake that reproduces every row is a violation. One that reproduces all but a few rows is a
    suspect. If nothing reproduces the feature, it is unchecked. A `sum_of` is tested in the same
    way, with the mistake in all of its terms, in the terms of one source, or in a single term.

    A value must equal the recipe's value, with three allowances. It may come from any record that
    ties for first or last. The column may be rounded, in one way throughout. And the column may
    hold one constant, such as -1, on the rows for which no record counts. The feature is a suspect
    if the allowed records reproduce it only with these allowances, while late records reproduce it
    with fewer.

    For a feature with no recipe, the check searches each source with `role = "history"`, and works
    out the codes, the aggregate and the window from the feature's values. It also tries formulas of
    other features and of times, such as a ratio, a score or an age. A recipe or formula that it
    finds is a violation only if it reproduces every row, the match is beyond coincidence, and
    nothing that uses only the allowed records does the same.

    By giving a `history` source, you ask for every feature to be verified. So a feature is
    unchecked if it is not reproduced and no person has sorted it in `[columns]`. The exception is a
    source that only lists the members of the population, with nothing but identifiers and times.
    That source is searched, but does not make any feature unchecked.

    Rebuild the feature with a strict `<` on the time of availability, or with `knowable repair`.
    """
    from .faults import fault_of
    from .formulas import find_formulas
    from .formulas.findings import findings_on_formulas
    from .outcomes import Outcome
    from .recognising import recognise
    from .sum_findings import findings_on_sums
    from .sums import verify_sums

    formulas = {formula.column: formula.in_words for formula in find_formulas(data)}
    results = [result for result in recognise(data) if result.column not in formulas]
    honest = [result for result in results if result.outcome is Outcome.HONEST]
    yield from (fault_of(data, r) for r in results if r.outcome is not Outcome.HONEST)
    yield from findings_on_sums(data)
    yield from findings_on_formulas(data)
    derivations = formulas | {result.column: result.in_words for result in results}
    derivations |= {result.column: result.in_words for result in verify_sums(data)}
    yield Extras(derivations=derivations)
    if unmatched := [result.column for result in honest if not result.events.any_match]:
        says = "No record of {names:its|their} source belongs to any example, so {names} could not be compared."
        yield _unchecked(data, unmatched, says, "Check that both tables use the same identifiers.")
    if matched := [result for result in honest if result.events.any_match]:
        yield _reproduced(data, matched)
    unrecognised = [column for column in data.examples.features if column not in derivations]
    if unverified := [column for column in unrecognised if _needs_verifying(data, column)]:
        says = "No recipe reproduces {names}, so what {names:it|they} read is not known."
        remedy = (
            "Run knowable probe on the code that makes {names:it|them}. Or, in [columns], give "
            "{names:it|each} a recipe, or sort it into before, at, after or future."
        )
        yield _unchecked(data, unverified, says, remedy, *_not_searched(data))
    others = [column for column in unrecognised if column not in unverified]
    if others and (_histories(data) or not derivations):
        says = "No recipe is declared or recognised for {names}, so {names:it was|they were} not checked."
        with_notes = sentences(Text(says, names=named(others)), *_not_searched(data))
        yield Finding(Verdict.SKIPPED, with_notes, counts={"features": len(others)})


def reproduced_in_time(data: Data) -> set[Column]:
    """The features that records within the boundary give on every row, whatever their names suggest."""
    from .formulas import find_formulas
    from .outcomes import Outcome
    from .recognising import recognise

    if not _histories(data):
        return set()
    honest = {
        r.column for r in recognise(data) if r.outcome is Outcome.HONEST and r.events.any_match
    }
    return honest | {one.column for one in find_formulas(data) if one.outcome is Outcome.HONEST}


def _histories(data: Data) -> list[str]:
    """Static facts are searched beside these, but do not by themselves ask for a search."""
    return [name for name in data.timed_sources if data.study.events[name].role == "history"]


def _needs_verifying(data: Data, column: Column) -> bool:
    """Whether the study asks for a comparison, by a recipe or by a history that it may come from."""
    spec = data.examples.bins.get(column)
    if spec and spec.from_:
        return True
    asking = [name for name in _histories(data) if not _is_a_list_of_members(data, name)]
    return bool(asking) and (not spec or spec.confirmed_bin == "unsure")


def _is_a_list_of_members(data: Data, name: str) -> bool:
    """The population's source only says who could be chosen, if it has just identifiers and times."""
    if not data.study.population or name != data.study.population.from_:
        return False
    events = data.events(name)
    return all(map(events.identifies, events.table.columns))


def _unchecked(data: Data, columns: list[Column], says: str, remedy: str, *notes: Text) -> Finding:
    """No row of `columns` was compared. `says` and `remedy` may use their `{names}`."""
    total = data.examples.count
    return Finding(
        Verdict.UNCHECKED,
        sentences(Text(says, names=named(columns)), *notes),
        Text(remedy, names=named(columns)),
        columns=tuple(column.name for column in columns),
        counts={"features": len(columns), "compared": 0, "unchecked": total, "total": total},
    )


def _not_searched(data: Data) -> Iterator[Text]:
    from .histories import columns_to_search

    for name in _histories(data):
        if beyond := columns_to_search(data.events(name))[1]:
            says = "The search had no room for {names} in {source}."
            yield Text(says, names=named(beyond), source=Name(name))


def _reproduced(data: Data, honest: Sequence["Recognised"]) -> Finding:
    says = "Records within the boundary reproduce {names} on every row"
    compared = count_placed(data, (result.events for result in honest))
    recipes = [(Name(result.column.name), result.in_words) for result in honest[:BREAKDOWN_ROWS]]
    evidence = Evidence("Recognised", ["feature", "recipe"], recipes)
    return reproduced(data, says, [result.column for result in honest], compared, evidence)
