from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from knowable.checks.columns._screen import about_columns
from knowable.checks.needs import FEATURES, TARGET, TIME
from knowable.checks.registry import Need, check
from knowable.checks.splits._overlap import overlap
from knowable.checks.wording import named, part_of
from knowable.findings import (
    Extras,
    Finding,
    Name,
    RebuildFeatures,
    RefitStep,
    Severity,
    Text,
    Verdict,
    sentences,
)
from knowable.tables import Data

if TYPE_CHECKING:
    from .formula import Formula

# Rows are counted by this many features, since an engine limits the depth of a condition.
_COUNTED = 200
_SOMETHING_TO_HIDE = Need(
    TARGET.declaration, lambda data: TARGET.met(data) or TIME.met(data) or data.split
)


@check(
    "future-derived",
    FEATURES,
    _SOMETHING_TO_HIDE,
    family="columns",
    leakage=("preprocessing", "time"),
    precedence=60,
    judges_features=True,
)
def future_derived(data: Data) -> Iterator[Finding | Extras]:
    """A formula reproduces a feature exactly, and it reads later or held-out rows.

    From the table alone, the check recognises leads, centred and forward windows (mean, sum,
    minimum, maximum, median, standard deviation), the target lagged by less than its horizon,
    z-scores over the whole sample or a whole entity, and target encodings over all rows (plain,
    smoothed or leave-one-out). Shifts and windows count rows, in order of `examples.time` within
    each entity, and reach up to 370 rows. They are shortlisted on 6,000 rows in that order, from
    a stretch in which the column varies.

    A formula is tried on every row, and may differ only by one way of rounding. It is a violation
    if it gives every row that can be compared, and needs later or held-out rows. It is a suspect if
    the study declares neither a time nor a split, or if the formula misses a few rows, as when some
    were dropped afterwards. A predictor that merely agrees with a later value on most rows is
    neither. A z-score over the whole sample is minor, unless it is made from the target. One within
    each entity is major, since an entity's later values can follow from its outcome.

    Trailing windows, true lags, and scaling fitted on the training rows stay clear. The lead of a
    calendar, such as tomorrow's holiday, needs a waiver. A copy of the target is left to
    `target-copy`.

    Compute the feature from earlier rows only, and fit scalers and encoders inside each fold.
    """
    from .features import formulas

    # A table that went through a scaler has one fault, however many columns it has.
    faults: dict[object, list[Formula]] = {}
    for formula in formulas(data):
        if _judge(data, formula)[0] is not Verdict.CLEAR:
            scaled = formula.scaling and formula.source is None
            faults.setdefault(formula.reads if scaled else formula.column, []).append(formula)
    yield from (_fault(data, alike) for alike in faults.values())
    if not faults:
        yield _nothing_found(data)
    yield Extras(derivations={formula.column: formula.says for formula in formulas(data)})


def _fault(data: Data, alike: Sequence["Formula"]) -> Finding:
    from .formula import Reads

    formula, columns = alike[0], [one.column for one in alike]
    verdict, why = _judge(data, formula)
    holds = Text("all {rows:row} that can be compared", rows=formula.rows)
    if formula.misses:
        verdict = Verdict.SUSPECT
        holds = Text(
            "{rows} that can be compared, so it is no proof",
            rows=part_of(formula.rows, formula.compared, "row"),
        )
    says = Text(
        "{names} {names:equals|each equal} {formula}. That holds on {holds}. {why}",
        names=named(columns),
        formula=formula.says,
        holds=holds,
        why=why,
    )
    remedy = (
        "Compute {name} from earlier rows only, and fit any scaler or encoder on the training rows."
    )
    finding = about_columns(
        data, verdict, says, columns, [formula.source] if formula.source else []
    )
    minor = formula.scaling and formula.reads is Reads.ALL_ROWS and not formula.from_target
    fitted = formula.reads in (Reads.ALL_ROWS, Reads.WHOLE_ENTITY)
    return replace(
        finding,
        repair=(RefitStep if fitted else RebuildFeatures)(*finding.columns),
        advises=Text(remedy, name=Name(formula.column.name) if len(columns) == 1 else "these"),
        counts={**finding.counts, "compared": max(one.compared for one in alike)},
        severity=Severity.MINOR if minor else Severity.MAJOR,
    )


def _nothing_found(data: Data) -> Finding:
    from knowable.tables.in_memory import typed

    from .formula import FEWEST_ROWS
    from .windows import numeric_features

    examples = data.examples
    # Without an order of rows there are no windows, and only a quantity can be scaled or a mean.
    tried = [c for c in numeric_features(data) if TIME.met(data) or typed(data, c).kind == "number"]
    if not tried:
        return Finding(Verdict.SKIPPED, Text("No feature holds numbers for a formula to give."))
    filled = " OR ".join(f"{typed(data, column).sql} IS NOT NULL" for column in tried[:_COUNTED])
    compared = data.engine.count(f"{examples.table.sql} WHERE {filled}")
    if compared < FEWEST_ROWS:
        says = "A formula can be told from chance only on {n:row} or more that hold numbers."
        return Finding(Verdict.SKIPPED, Text(says, n=FEWEST_ROWS))
    parts = [Text("No formula that reads later or held-out rows reproduces a feature.")]
    if not TIME.met(data):
        parts.append(
            Text("Leads and windows were not tried: declare {time}.", time=TIME.declaration)
        )
    if rest := len(examples.features) - len(tried):
        parts.append(Text("{n:feature} that {n:is|are} no number {n:was|were} not tried.", n=rest))
    return Finding(
        Verdict.CLEAR, sentences(*parts), counts={"compared": compared, "features": len(tried)}
    )


def _judge(data: Data, formula: "Formula") -> tuple[Verdict, str]:
    """The verdict on a formula if it gives every row, and the reason."""
    from .formula import Reads

    match formula.reads:
        case Reads.LATER_ROWS:
            return Verdict.VIOLATION, "It reads rows that come after the moment."
        case Reads.OPEN_LABELS:
            return Verdict.VIOLATION, "It reads labels that are not yet known at the moment."
        case Reads.LATER_ROWS_PERHAPS:
            return (
                Verdict.SUSPECT,
                "It reads the future, unless the other column is a lag of this one.",
            )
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
