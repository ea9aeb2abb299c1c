"""Judges the formulas that `search.py` found by what they read, and words the findings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from knowable.checks.columns._screen import about_columns
from knowable.checks.needs import ENTITY, TIME
from knowable.checks.splits._overlap import overlap
from knowable.checks.wording import named, part_of
from knowable.engines import Column
from knowable.findings import Finding, Name, Severity, Text, Verdict, sentences
from knowable.findings.repairs import RebuildFeatures, RefitStep
from knowable.tables import Data
from knowable.tables.in_memory import typed

from .formula import FEWEST_ROWS, Formula, Reads
from .ordering import entity_names, numeric_features
from .panels import moments_repeat, undeclared_panel
from .repairs import mend

# Rows are counted by this many features, since an engine limits the depth of a condition.
_MOST_COLUMNS_COUNTED = 200


def judge_formulas(data: Data, formulas: Sequence[Formula]) -> list[Finding]:
    faults: dict[object, list[Formula]] = {}
    for formula in formulas:
        if _verdict(data, formula)[0] is not Verdict.CLEAR:
            fault: object = formula.rest_of or formula.column
            # A table that went through a scaler has one fault, however many columns it has.
            if formula.scaling and formula.source is None:
                fault = formula.reads, formula.scaling
            faults.setdefault(fault, []).append(formula)
    return [_fault(data, alike) for alike in faults.values()] or [_nothing_found(data, formulas)]


def _verdict(data: Data, formula: Formula) -> tuple[Verdict, str]:
    """The verdict on a formula if it gives every row, and the reason."""
    if _is_a_matter_of_direction(formula) and _is_sorted_as_known(data, formula.column):
        return Verdict.CLEAR, ""
    match formula.reads:
        case Reads.LATER_ROWS:
            return Verdict.VIOLATION, "It reads rows that come after the moment."
        case Reads.OPEN_LABELS:
            return Verdict.VIOLATION, "It reads labels that are not yet known at the moment."
        case Reads.LATER_ROWS_PERHAPS:
            why = "It reads the future, unless the other column is a lag of this one, or is made from its past."
            return Verdict.SUSPECT, why
        case Reads.LATER_ROWS_OF_A_LAG:
            why = (
                "The other column is named as a lag, so this may be a window that ends at the "
                "present row. Even that leaks, unless the present value is known at the moment."
            )
            return Verdict.SUSPECT, why
        case Reads.ALL_ROWS if data.split:
            return Verdict.VIOLATION, "It reads the held-out rows."
        case Reads.WHOLE_ENTITY if data.split and overlap(data, "entity").units:
            return Verdict.VIOLATION, "It reads the held-out rows."
        case Reads.ALL_ROWS | Reads.WHOLE_ENTITY if TIME.met(data):
            return Verdict.VIOLATION, "It reads rows that come after the moment."
        # Many published tables come standardised, and with no split nothing is held out of them.
        case Reads.ALL_ROWS if formula.source or not formula.scaling:
            return Verdict.SUSPECT, "Whichever rows are held out later have already gone into it."
        case _:
            return Verdict.CLEAR, ""


def _is_a_matter_of_direction(formula: Formula) -> bool:
    is_in_doubt = formula.reads in (Reads.LATER_ROWS_PERHAPS, Reads.LATER_ROWS_OF_A_LAG)
    return formula.may_be_planned or is_in_doubt


def _is_sorted_as_known(data: Data, column: Column) -> bool:
    """Whether a person says that the column has its value by the moment."""
    spec = data.examples.bins.get(column)
    return bool(spec and spec.is_known_in_time and not spec.says_how_or_when)


def _fault(data: Data, alike: Sequence[Formula]) -> Finding:
    """One finding for formulas that share a fault. The first of them stands for all."""
    alike = sorted(alike, key=lambda formula: formula.rest_of is not None)
    first, columns = alike[0], [formula.column for formula in alike]
    verdict, why = _verdict(data, first)
    holds = Text("That holds on all {rows:row} that can be compared.", rows=first.rows)
    if first.misses:
        matched = part_of(first.rows, first.compared, "row")
        holds = Text("That holds on {rows} that can be compared, so it is no proof.", rows=matched)
    if first.misses or first.doubt:
        verdict = Verdict.SUSPECT
    rests = named(formula.column for formula in alike if formula.rest_of)
    says = sentences(
        Text(
            "{names} {names:is|are each} close to {formula}."
            if first.is_approximate
            else "{names} {names:equals|each equal} {formula}.",
            names=named(formula.column for formula in alike if not formula.rest_of),
            formula=first.says,
        ),
        first.doubt or holds,
        None if first.may_be_planned else Text("{why}", why=why),
        Text("{names} {names:is|are} what it leaves of its source.", names=rests)
        if rests
        else None,
    )
    finding = about_columns(data, verdict, says, columns, [first.source] if first.source else [])
    minor = first.scaling and first.reads is Reads.ALL_ROWS and not first.from_target
    is_fitted = first.reads is Reads.ALL_ROWS or first.scaling
    repair = RefitStep if is_fitted else RebuildFeatures
    return replace(
        finding,
        repair=repair(*finding.columns, plan=partial(mend, data, alike)),
        advises=Text(
            _remedy(first), name=Name(first.column.name) if len(columns) == 1 else "these"
        ),
        counts={**finding.counts, "compared": max(formula.compared for formula in alike)},
        severity=Severity.MINOR if minor else Severity.MAJOR,
    )


def _remedy(formula: Formula) -> str:
    if formula.may_be_planned:
        return (
            'If {name} was fixed in advance, sort it as "before" under [columns]. If not, compute '
            "it from earlier rows only."
        )
    return formula.remedy or (
        "Compute {name} from earlier rows only, and fit any scaler or encoder on the training rows."
    )


def _series_tried(data: Data) -> Text | None:
    """Where moments repeat, the rows have no one order, and a window may have followed another."""
    if panel := undeclared_panel(data):
        return Text(
            "Times repeat, so rows were also followed within each {key}. If that is what the "
            "study is about, declare {entity}.",
            key=entity_names(panel),
            entity=ENTITY.declaration,
        )
    if data.examples.entity or not moments_repeat(data):
        return None
    return Text(
        "Times repeat and all rows were taken as one series, so a formula within each of several "
        "would be missed: declare {entity}.",
        entity=ENTITY.declaration,
    )


def _undecided_shifts(formulas: Sequence[Formula]) -> Text | None:
    shifts = [formula for formula in formulas if formula.is_undecided and formula.is_exact]
    if not shifts:
        return None
    return sentences(
        Text(
            "{name} equals {formula}. The table cannot show which of the two is known at the "
            "moment, and the other was taken for a lag of it.",
            name=Name(shifts[0].column.name),
            formula=shifts[0].says,
        ),
        Text("The same goes for {names}.", names=named(each.column for each in shifts[1:]))
        if shifts[1:]
        else None,
    )


def _nothing_found(data: Data, formulas: Sequence[Formula]) -> Finding:
    tried, no_time = numeric_features(data), None
    if not TIME.met(data):
        # Without an order of rows there are no windows, and only a quantity can be scaled or a mean.
        tried = [column for column in tried if typed(data, column).kind == "number"]
        no_time = Text(
            "Formulas over time were not tried: declare {time}.",
            time=TIME.declaration,
        )
    if not tried:
        return Finding(Verdict.SKIPPED, Text("No feature holds numbers for a formula to give."))
    filled = [f"{typed(data, column).sql} IS NOT NULL" for column in tried[:_MOST_COLUMNS_COUNTED]]
    # One column with no gap spares reading the others.
    compared = data.engine.count(f"{data.examples.table.sql} WHERE {filled[0]}")
    if compared < data.examples.count:
        compared = data.engine.count(f"{data.examples.table.sql} WHERE {' OR '.join(filled)}")
    if compared < FEWEST_ROWS:
        too_few = "A formula can be told from chance only on {n:row} or more that hold numbers."
        return Finding(Verdict.SKIPPED, Text(too_few, n=FEWEST_ROWS))
    clear = Text("No formula that reads later or held-out rows reproduces a feature.")
    untried = len(data.examples.features) - len(tried)
    not_numbers = Text("{n:feature} that {n:is|are} no number {n:was|were} not tried.", n=untried)
    says = sentences(
        clear,
        _undecided_shifts(formulas),
        no_time or _series_tried(data),
        not_numbers if untried else None,
    )
    return Finding(Verdict.CLEAR, says, counts={"compared": compared, "features": len(tried)})
