"""What the study declares of each example's outcome, as SQL."""

from datetime import date

from knowable.engines import Kind, literal
from knowable.study.durations import micros
from knowable.tables.boundary import Held
from knowable.tables.data import Data, once
from knowable.tables.events import Events
from knowable.tables.times import Time, fixed_time, settle_time

_NO = ("0", "0.0", "false", "no", "n", "f", "negative", "neg")


@once
def time_of(data: Data, key: str) -> Time:
    """The time that `[outcome]` gives under `key`, over the examples' table."""
    examples, declared = data.examples, getattr(data.study.outcome, key)
    if isinstance(declared, date):
        return fixed_time(declared, examples.moment)
    column = examples.table.column(declared, f"outcome.{key}")
    if not data.engine.rows(
        f"SELECT 1 FROM {examples.table.sql} WHERE {examples.table.text(column)} IS NOT NULL LIMIT 1"
    ):
        return examples.moment.missing()
    return settle_time(examples.table, column, data.study.moment.zone)


@once
def is_positive(data: Data) -> str | None:
    """SQL over the examples' table for: the outcome happened. None unless the target is a yes or no."""
    examples = data.examples
    if not (target := examples.target):
        return None
    text = examples.table.text(target, category=True)
    spelled = f"lower({text})" if target.kind is Kind.TEXT else text
    if (positive := examples.spec.positive) is not None:
        word = str(positive).strip().lower().removesuffix(".0")
        twin = {"true": "1", "false": "0", "1": "true", "0": "false"}.get(word, word)
        return f"({spelled} IN ({', '.join(map(literal, (word, twin, f'{word}.0')))}))"
    counts = data.engine.rows(f"""
        SELECT {spelled}, COUNT(*) FROM {examples.table.sql} WHERE {spelled} IS NOT NULL
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3""")
    labels = [label for label, _ in counts]
    if len(labels) > 2:
        return None
    # With no word that says no, the commoner class is the one in which nothing happened.
    said_no = next((label for label in labels if label in _NO), None)
    return f"({spelled} <> {literal(said_no or (labels[0] if len(labels) == 2 else '0'))})"


def outcomes(data: Data, examples: str) -> str:
    """For each of `examples` with an outcome record: `earlier`, `at_moment` and `first_within`."""
    spec = data.study.outcome
    assert spec.from_
    events: Events = data.events(spec.from_)
    time, moment = events.time(), events.examples.moment
    held = Held(time, moment)
    within = held.after
    if spec.horizon is not None:
        within += f" AND NOT {Held(time, moment.plus(micros(spec.horizon))).after}"
    records = events.records(extra=[f"{events.where(spec.where, 'outcome.where')} AS is_outcome"])
    return f"""(
        SELECT row_no, bool_or({held.before}) AS earlier,
            bool_or(NOT {held.before} AND NOT {held.after}) AS at_moment,
            bool_or({time.at} IS NULL) AS undated,
            MIN(CASE WHEN {within} THEN {time.at} END) AS first_within
        FROM {records} JOIN {examples} USING ({events.owner_columns}) WHERE is_outcome GROUP BY row_no)"""


def immature(data: Data, observed: Time) -> str:
    """SQL for: observation surely ends before the horizon does."""
    assert data.study.outcome.horizon is not None
    return Held(observed, data.examples.moment.plus(micros(data.study.outcome.horizon))).before
