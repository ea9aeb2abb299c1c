from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from knowable.checks.columns._screen import about_columns
from knowable.checks.needs import FEATURES, TARGET, TIME
from knowable.checks.registry import Need, check
from knowable.checks.splits._overlap import overlap
from knowable.checks.wording import named
from knowable.findings import Finding, Name, Share, Text, Verdict, sentences
from knowable.tables import Data

if TYPE_CHECKING:
    from knowable.learning.derived import Formula

_NEARLY_ALL = 0.95
_SOMETHING_TO_HIDE = Need(
    TARGET.declaration, lambda data: TARGET.met(data) or TIME.met(data) or data.split
)


@check("future-derived", FEATURES, _SOMETHING_TO_HIDE)
def future_derived(data: Data) -> Iterator[Finding]:
    """A formula reproduces a feature exactly, and it reads later or held-out rows.

    From the table alone, the check recognises leads, centred and forward windows (mean, sum,
    minimum, maximum, median, standard deviation), the target lagged by less than its horizon,
    z-scores over the whole sample or a whole entity, and target encodings over all rows (plain,
    smoothed or leave-one-out). Shifts and windows count rows, in order of `examples.time` within
    each entity, and reach up to 370 rows.

    A match is tried on every row. It is a violation if it needs later or held-out rows, and a
    suspect if the study declares neither a time nor a split, or if a window fails on over 5% of the
    rows, as when some were dropped afterwards. Trailing windows, true lags, and scaling fitted on
    the training rows stay clear. The lead of a calendar, such as tomorrow's holiday, needs a waiver.

    Compute the feature from earlier rows only, and fit scalers and encoders inside each fold.
    """
    from knowable.learning.derived import formulas

    judged = [(formula, *_judge(data, formula)) for formula in formulas(data)]
    faulty = [
        (formula, verdict, why) for formula, verdict, why in judged if verdict is not Verdict.CLEAR
    ]
    # A table that went through a scaler has one fault, however many columns it has.
    scaled = [one for one in faulty if one[0].source is None and one[0].scaling]
    for formula, verdict, why in faulty:
        if len(scaled) > 1 and formula in [one[0] for one in scaled[1:]]:
            continue
        columns = (
            [one[0].column for one in scaled]
            if scaled and formula is scaled[0][0]
            else [formula.column]
        )
        says = Text(
            "{names} {names:equals|each equal} {formula}. "
            "That holds on {rows:row}, {share} of those that can be compared. {why}",
            share=Share(formula.share),
            names=named(columns),
            formula=formula.says,
            rows=formula.rows,
            why=why,
        )
        remedy = "Compute {name} from earlier rows only, and fit any scaler or encoder on the training rows."
        beside = [formula.source] if formula.source else []
        yield replace(
            about_columns(data, verdict, says, columns, beside),
            advises=Text(remedy, name=Name(formula.column.name) if len(columns) == 1 else "these"),
        )
    if not faulty:
        unordered = Text("Leads and windows were not tried: declare {time}.", time=TIME.declaration)
        says = Text("No formula that reads later or held-out rows reproduces a feature.")
        yield Finding(Verdict.CLEAR, sentences(says, None if TIME.met(data) else unordered))


def _judge(data: Data, formula: "Formula") -> tuple[Verdict, str]:
    from knowable.learning.derived.formula import Reads

    match formula.reads:
        case Reads.LATER_ROWS | Reads.OPEN_LABELS if formula.share < _NEARLY_ALL:
            return Verdict.SUSPECT, "It reads ahead, if rows were dropped after it was made."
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
