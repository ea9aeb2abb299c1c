"""Finds features that seem to come from something other than the code's arguments, such as a file.

No edit of the arguments can show that such a feature leaks, so it must not be called clear.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.study.durations import DAY, HOUR
from knowable.tables import Data
from knowable.tables.row_times import moments

from .comparing import Output, Values, differ
from .frames import Edit
from .runs import EXAMPLES, Runner

# A count of time, such as days since a date, is linear in the moment but for rounding. The bound is
# so near to 1 that a feature with a mere trend does not pass for one.
_LINEAR_CORRELATION = 0.9999
# If nearly every row is a group of its own, any column is constant within groups. So there may be at
# most this many groups for each row. A judgement: lower leaves more calendar features unchecked.
_MOST_GROUPS_PER_ROW = 0.8


def ignoring_input(
    runner: Runner, features: list[str], output: Output | None, *, are_all: bool
) -> list[str]:
    """Features that stay the same when all but the key changes, and are no part of the calendar.

    `output` is from the run that changed everything. `are_all` says that the code has no other features.
    """
    if not output:
        return []
    values = runner.baseline.features
    unmoved = [name for name in features if name in output.features]
    unmoved = [name for name in unmoved if not runner.moved(output, name).any()]
    one_group = np.zeros(len(output.given))
    varying = [name for name in unmoved if not _is_constant_within(values[name], one_group)]
    # A constant is harmless, unless the code returns nothing else.
    if are_all and unmoved == features and not varying:
        return unmoved
    return [name for name in varying if not _follows_calendar(runner.data, values[name])]


def _follows_calendar(data: Data, values: Values) -> bool:
    """Whether the values are a function of one part of the moment, or a plain count of time."""
    if not data.examples.time_column:
        return False
    query = f"SELECT {data.examples.moment.wall} FROM {data.examples.core} ORDER BY row_no"
    stamps = data.engine.arrow(query)[0].fill_null(0).cast(pa.timestamp("us"))
    extractors = [pc.year, pc.month, pc.day, pc.day_of_week, pc.day_of_year, pc.iso_week]
    times = np.nan_to_num(moments(data))
    parts = [np.asarray(extract(stamps)) for extract in extractors] + [times % DAY // HOUR]
    if any(_is_constant_within(values, part) for part in parts):
        return True
    if values.dtype == object or not np.ptp(times):
        return False
    return bool(abs(np.corrcoef(np.nan_to_num(values), times)[0, 1]) > _LINEAR_CORRELATION)


def _is_constant_within(values: Values, groups: Values) -> bool:
    _, firsts, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    groups_repeat = len(firsts) <= len(groups) * _MOST_GROUPS_PER_ROW
    return groups_repeat and not differ(values, values[firsts[group_of_row]]).any()


def looked_up_by_id(runner: Runner, features: list[str]) -> list[str]:
    """Features that move when the entities are renamed, which only a look-up elsewhere can notice."""
    if not (edits := _entities_renamed(runner)):
        return []
    if not (output := runner.run(edits, "entities renamed", may_fail=True)):
        return features
    returned = [name for name in features if name in output.features]
    return [name for name in returned if runner.moved(output, name).any()]


def _entities_renamed(runner: Runner) -> dict[str, Edit]:
    """Gives each entity the next one's identifier, in every table. Empty where that cannot be done."""
    data = runner.data
    entities = [data.study.examples.entity, *(spec.entity for spec in data.study.events.values())]
    if not data.examples.entity or any(entity and entity.pattern for entity in entities):
        return {}
    # To rename one part of an entity of several columns renames the whole.
    columns = {EXAMPLES: data.examples.entity.column}
    for name, spec in data.study.events.items():
        column_name = spec.entity.columns[0] if spec.entity else columns[EXAMPLES].name
        if column := data.sources.events(name).find(column_name):
            columns[name] = column
    cells = {name: runner.frames[name][column] for name, column in columns.items()}
    are_integers = all(pa.types.is_integer(ids.type) for ids in cells.values())
    if not (are_integers or all(pa.types.is_string(ids.type) for ids in cells.values())):
        return {}
    old = sorted({value for ids in cells.values() for value in pc.unique(ids).to_pylist()} - {None})
    # The last entity gets a new identifier that sorts last, so that the order of all stays the same.
    new = pa.array([*old[1:], old[-1] + (1 if are_integers else "z")])
    return {
        name: Edit(cells={columns[name]: new.take(pc.index_in(ids, pa.array(old)))})
        for name, ids in cells.items()
    }
