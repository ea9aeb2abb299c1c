"""Turns findings into the changes that mend them. `repair` writes the result, and the price refits on it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa

from knowable.checks import all_checks
from knowable.findings import Changes, DropColumns, Finding, Name, SplitAgain, Text, each_once
from knowable.sources.loading import Edited
from knowable.study import ColumnSpec, Study
from knowable.tables import Data
from knowable.tables.table import Table
from knowable.workflows.relatives import with_relatives


@dataclass(frozen=True, eq=False)
class Mend:
    finding: Finding
    changes: Changes
    obstacle: Text | None
    """Why the finding would still stand after the changes."""

    @property
    def splits(self) -> bool:
        return isinstance(self.finding.repair, SplitAgain)


@dataclass(frozen=True, eq=False)
class Mending:
    """The repairs of some findings of one audit, made to agree with one another."""

    data: Data
    mends: tuple[Mend, ...]
    for_the_split: Changes
    """What a new split brings with it."""

    @property
    def splits(self) -> bool:
        return any(mend.splits for mend in self.mends)

    @cached_property
    def changes(self) -> Changes:
        return combined([*(mend.changes for mend in self.mends), self.for_the_split])

    def with_new_split(self) -> "Mending":
        checks = [check for check in all_checks().values() if "fitted_on_training" in check.traits]
        fitted = (check.traits["fitted_on_training"](self.data) for check in checks)
        return replace(self, for_the_split=combined(with_relatives(self.data, list(fitted))))

    @cached_property
    def edited(self) -> Data:
        """The study with its features rebuilt or left out. Its rows and what is refitted stay as they were."""
        data, changes = self.data, self.changes
        if not (changes.rebuilt or changes.dropped or changes.declared or changes.whole_records):
            return data
        cells = {name: rebuilt.cells for name, rebuilt in changes.rebuilt.items()}
        sources = Edited(data.sources, _edited_study(data, changes), _with_cells(data, cells))
        return Data(sources, data.cv, data.seed)


def plan_mending(data: Data, chosen: Sequence[Finding], findings: Sequence[Finding]) -> Mending:
    """`findings` are all that are open. Those `chosen` get mended, if they can be."""
    mends = [_mend(finding, findings) for finding in chosen]
    # A column that is merely absent in use holds nothing from which others must be kept.
    leaks = [mend for mend in mends if "sampling" not in mend.finding.topics]
    extended = dict(zip(leaks, with_relatives(data, [m.changes for m in leaks]), strict=True))
    mends = [replace(mend, changes=extended.get(mend, mend.changes)) for mend in mends]
    left = [finding for finding in findings if finding not in chosen]
    return Mending(data, tuple(_keeping_doubts(mend, left) for mend in mends), Changes())


def _keeping_doubts(mend: Mend, left: Sequence[Finding]) -> Mend:
    """A suspicion that rests on a mended column would vanish with it, so the study records it."""
    mended = mend.changes.columns
    # The other parts of a sum no longer add up, and then their own relatives have no ground either.
    grounds = {
        name: first
        for finding in left
        if isinstance(finding.repair, DropColumns) and not finding.is_minor
        for first in finding.columns
        if first in mended
        for name in finding.columns
    }
    grounds |= {name: name for name in mended}
    for finding in left:
        if finding.follows_from in grounds:
            grounds = dict.fromkeys(finding.columns, finding.follows_from) | grounds
    doubts = {
        name: ColumnSpec(bin="unsure", why=f"It may be as late as {ground} was.")
        for name, ground in grounds.items()
        if name not in mended
    }
    return replace(
        mend, changes=replace(mend.changes, declared={**doubts, **mend.changes.declared})
    )


def _mend(finding: Finding, findings: Sequence[Finding]) -> Mend:
    changes = finding.repair.changes() if finding.repair else Changes()
    if rests_on_it := _hidden_by_a_history(changes, findings):
        says = (
            "The features are rebuilt, but {source} still holds those records. Mend {checks} first."
        )
        obstacle = Text(says, source=Name(changes.whole_records[0]), checks=rests_on_it)
        return Mend(finding, replace(changes, whole_records=()), obstacle)
    if changes.mend_anything or isinstance(finding.repair, SplitAgain):
        return Mend(finding, changes, None)
    return Mend(finding, changes, changes.obstacle or Text("There is no automatic repair for it."))


def _hidden_by_a_history(changes: Changes, findings: Sequence[Finding]) -> tuple[str, ...]:
    """The checks whose open findings would only seem mended, if their source became a `history`."""
    on_it = (finding.check for finding in findings if finding.source in changes.whole_records)
    checks = all_checks()
    return tuple(
        name for name in dict.fromkeys(on_it) if checks[name].traits.get("needs_used_records")
    )


def combined(each: Sequence[Changes]) -> Changes:
    """To drop a feature overrules to rebuild it, and that overrules to refit it."""
    dropped = {name: why for one in each for name, why in one.dropped.items()}
    rebuilt = {name: new for one in reversed(each) for name, new in one.rebuilt.items()}
    rebuilt |= {name: new for one in each for name, new in one.rebuilt.items() if new.as_declared}
    refitted = {name: new for one in reversed(each) for name, new in one.refitted.items()}
    reads = {name: new.reads for name, new in (refitted | rebuilt).items()}
    # A column that is only scaled anew still says what it said.
    leaking = {*dropped, *rebuilt, *(name for name, new in refitted.items() if new.reads_labels)}
    while tainted := [name for name in reads if name not in dropped and leaking & {*reads[name]}]:
        for name in tainted:
            source = Name(min(leaking & {*reads[name]}))
            dropped[name] = Text("it is made from {source}, which leaks", source=source)
        leaking |= {*tainted}
    rows = [one.set_aside for one in each if one.set_aside is not None]
    declared: dict[str, ColumnSpec] = {}
    for one in each:
        for name, entry in one.declared.items():
            # An entry that describes new values, or that raises a doubt, overrules a plain one.
            describes_them = name in one.rebuilt and one.rebuilt[name] is rebuilt[name]
            if name not in declared or describes_them or entry.bin == "unsure":
                declared[name] = entry
    return Changes(
        rebuilt={name: new for name, new in rebuilt.items() if name not in dropped},
        refitted={name: new for name, new in refitted.items() if name not in {*dropped, *rebuilt}},
        dropped=dropped,
        set_aside=reduce(np.union1d, rows) if rows else None,
        declared={name: spec for name, spec in declared.items() if name not in dropped},
        whole_records=tuple(dict.fromkeys(name for one in each for name in one.whole_records)),
        notes=each_once(note for one in each for note in one.notes),
    )


def _edited_study(data: Data, changes: Changes) -> Study:
    study, examples = data.study, data.examples
    spec = study.examples
    entries = {column.name: entry for column, entry in examples.bins.items()}
    entries |= {**_answered_doubts(entries, changes), **changes.declared}
    columns = {name: entry for name, entry in entries.items() if name not in changes.dropped}
    kept = [column.name for column in examples.features if column.name not in changes.dropped]
    if spec.features is not None:
        spec = spec.model_copy(update={"features": tuple(kept)})
    else:
        # A column that said when another was known must not become a feature now that it does not.
        ignored = (*spec.ignore, *changes.dropped, *_stamps_left_over(data, columns.values()))
        spec = spec.model_copy(update={"ignore": tuple(dict.fromkeys(ignored))})
    events = {
        name: source.model_copy(update={"role": "history"} if name in changes.whole_records else {})
        for name, source in study.events.items()
    }
    # A table of columns that has lost its last entry would call every other feature unsorted.
    return study.model_copy(update={"examples": spec, "events": events, "columns": columns or None})


def _answered_doubts(entries: Mapping[str, ColumnSpec], changes: Changes) -> dict[str, ColumnSpec]:
    """A proposed `future` was about the old values of a feature, and a repair has replaced those."""
    encodings = [name for name, refitted in changes.refitted.items() if refitted.reads_labels]
    return {
        name: ColumnSpec(bin="before", why="The repair made it again, from what is known in time.")
        for name in (*changes.rebuilt, *encodings)
        if name in entries and entries[name].by and entries[name].bin == "future"
    }


def _stamps_left_over(data: Data, entries: Iterable[ColumnSpec]) -> Iterator[str]:
    examples, still_named = data.examples, {entry.known for entry in entries}
    for entry in examples.bins.values():
        stamp = examples.table.find(entry.known) if entry.known else None
        if stamp and stamp not in examples.features and entry.known not in still_named:
            yield stamp.name


def _with_cells(data: Data, cells: Mapping[str, pa.Array | pa.ChunkedArray]) -> Table:
    """The examples' table, with new values in the columns of those names."""
    table, local = data.examples.table, data.sources.local_engine
    if not cells:
        return table
    numbers = pa.array(np.arange(1, data.examples.count + 1))
    new = local.attach_arrow(pa.table([numbers, *cells.values()], ["row", *cells]))
    row_no, *given = new.columns
    fresh = {table.column(name, "a feature"): one for name, one in zip(cells, given, strict=True)}
    replaced = ", ".join(f"fresh.{one.sql} AS {old.sql}" for old, one in fresh.items())
    rows = table.numbered
    if table.engine is not local:
        rows = local.bring(table.engine, f"SELECT * FROM {rows}")
    kept = local.keep(f"""
        SELECT given.* EXCLUDE (row_no) REPLACE ({replaced})
        FROM {rows} AS given JOIN {new.sql} AS fresh ON given.row_no = fresh.{row_no.sql}
        ORDER BY given.row_no""")
    columns = (replace(old, kind=fresh[old].kind) if old in fresh else old for old in table.columns)
    return replace(table, engine=local, sql=kept, columns=tuple(columns))
