"""Build examples, labels and features as they stood at each moment."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import narwhals as nw
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines.stopping import never_passing_over_a_stop
from knowable.errors import InputError
from knowable.findings import Evidence, Name, Text, each_once, in_words
from knowable.findings.small_cells import HIDDEN
from knowable.output import refuse_input
from knowable.reports.page import Page
from knowable.sources.inputs import Inputs
from knowable.sources.loading import Loader
from knowable.sources.writing import (
    check_writable,
    delimiter_for,
    is_text,
    with_decimal_commas,
    write_table,
)
from knowable.study import Location, Study, StudyKeys, StudyOrTable, as_study
from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.events import Events
from knowable.tables.features import declared_features
from knowable.tables.follow_up import (
    ALL_DATED,
    STILL_TO_COME,
    end_of_observation,
    fully_observed,
    refuse_if_often_empty,
)
from knowable.tables.numbers import decimal_mark
from knowable.tables.outcome_records import has_outcome_records, outcomes_by_row
from knowable.tables.population import as_column
from knowable.tables.table import Table
from knowable.tables.time_to_event import time_to_event
from knowable.tables.times import WHOLE_DAY
from knowable.tables.typed_export import typed_rows
from knowable.workflows.population_examples import PopulationExamples
from knowable.workflows.privacy import guarded, shown_counts, shown_notes
from knowable.workflows.risk_sets import MATCHED


@dataclass(frozen=True, repr=False)
class Built:
    """The table that `build` made, and how many rows each step left."""

    examples: Any
    steps: tuple[tuple[Text, int | None], ...]
    """None for a count that the All of Us rule hides."""
    notes: tuple[Text, ...]

    @property
    def attrition(self) -> list[tuple[str, int | None]]:
        """Each step from the records to the final rows, with how many are left after it."""
        return [(in_words(says), rows) for says, rows in self.steps]

    def to_dict(self) -> dict[str, Any]:
        """The summary as the command prints it in JSON."""
        return {
            "format": 1,
            "rows": self.steps[-1][1],
            "attrition": [{"step": step, "rows": rows} for step, rows in self.attrition],
            "notes": list(map(in_words, self.notes)),
        }

    def __repr__(self) -> str:
        page = Page(100)
        steps = [(says, HIDDEN if rows is None else rows) for says, rows in self.steps]
        table = page.table(Evidence("Attrition", ["step", "rows"], steps))
        return "\n".join([*table, *page.section("Notes", self.notes)])


def build(
    data: StudyOrTable, output: Location | None = None, **declared: Unpack[StudyKeys]
) -> Built:
    """Make the examples of `[population]`, or take those of `examples.source`, and complete them.

    Labels come from `outcome.from` or `[omop]`, and features from the recipes in `[columns]`.

    Example, on the files that `demo` writes:
        >>> recipe = {"from": "labs", "aggregate": "count", "window": "7d"}
        >>> built = knowable.build("knowable-demo/repaired.toml", columns={"labs_last_week": recipe})
        >>> built.examples["labs_last_week"][:3].to_pylist()
        [0, 0, 1]
    """
    study = as_study(data, **declared)
    if output is not None:
        check_writable(Path(output))
    with guarded(study):
        if output is not None:
            refuse_input(Path(output), Inputs(study))
        with never_passing_over_a_stop():
            builder = _Builder(study)
            table = builder.finished(None if output is None else Path(output))
        if output is not None:
            write_table(table, Path(output), Inputs(study), builder.data.examples.table.delimiter)
    frame = nw.from_arrow(table, backend=study.library).to_native()
    says, counts = zip(*builder.steps, strict=True)
    notes = each_once([*builder.data.sources.notes(), *builder.notes])
    shown = shown_counts(study, counts)
    if MATCHED in says and shown[place := says.index(MATCHED)] is None:
        # The later counts are a known multiple of the cases, and would give them away.
        shown[place:] = [None] * len(shown[place:])
    steps = tuple(zip(says, shown, strict=True))
    return Built(frame, steps, shown_notes(study, notes, *counts))


def _refuse_unclear_labels(study: Study) -> None:
    spec, outcome = study.examples, study.outcome
    if len(spec.labels) > 1:
        raise InputError(
            "[outcome] makes one label, and examples.target names several. Build each in turn, "
            "with what the last one wrote as examples.source."
        )
    if outcome.censoring == "time-to-event" and not spec.follow_up:
        raise InputError(
            'censoring = "time-to-event" writes two columns. Name them, as in '
            'target = { time = "days", event = "died" }.'
        )
    if spec.follow_up and study.population and study.population.controls:
        raise InputError(
            "population.controls gives cases and controls, and a survival target needs a whole "
            "cohort. Give examples.target one name, with outcome.horizon, or remove controls."
        )
    is_declared = "censoring" in outcome.model_fields_set
    if spec.follow_up and is_declared and outcome.censoring != "time-to-event":
        raise InputError(
            'A survival target keeps its censored rows. Set outcome.censoring = "time-to-event".'
        )
    if not spec.follow_up and not (spec.target and outcome.horizon is not None):
        raise InputError("Labels need examples.target, as their name, and outcome.horizon.")
    if outcome.horizon and outcome.horizon.unit == "rows":
        raise InputError(
            f"knowable build cannot label over a horizon of {outcome.horizon}, since it "
            "leaves out some of the rows that would be counted. Give outcome.horizon as a "
            'length of time, such as "30d" or "1mo".'
        )


def _is_idle(cells: pa.Array | pa.ChunkedArray) -> bool:
    """Whether a feature is empty, or a count of nothing, on every row."""
    if pa.types.is_integer(cells.type):
        return not pc.any(pc.not_equal(cells, 0)).as_py()
    return bool(cells.null_count == len(cells))


class _Builder:
    def __init__(self, study: Study) -> None:
        self.study, spec = study, study.examples
        if not (spec.entity and spec.time):
            raise InputError("knowable build needs examples.entity and examples.time.")
        self.recipes = {name: one for name, one in (study.columns or {}).items() if one.has_recipe}
        self.steps: list[tuple[Text, int]] = []
        self.notes: list[Text] = []
        self.added: dict[str, str] = {}
        # What is yet to be built cannot be looked for in the table.
        bare = spec.model_copy(update=dict.fromkeys(("features", "site", "split", "episode")))
        bare = bare.model_copy(update={"ignore": (), "groups": (), "key": (), "target": None})
        outcome = study.outcome.model_copy(update={"time": None, "labelled_at": None})
        if study.population and spec.entity.pattern:
            raise InputError(
                "Give the pattern under the source's own entity: the examples get the result."
            )
        loader = Loader(
            study.model_copy(update={"examples": bare, "columns": None, "outcome": outcome})
        )
        self.data = Data(loader)
        self.makes_labels = self._makes_labels()
        if self.makes_labels:
            _refuse_unclear_labels(study)
        if study.population:
            loader.examples = self._of_population()
        # The examples are put together here. Their records stay where they are.
        loader.examples = loader.examples.copied_to(loader.local_engine)
        examples = self.data.examples
        self.rows = f"(SELECT * FROM {examples.rows})"
        if not study.population:
            self._step(Text("Rows of {name}", name=Name(examples.table.label)), "TRUE")
            self._step(
                Text("with an entity and a time"), "entity IS NOT NULL AND moment IS NOT NULL"
            )

    def _makes_labels(self) -> bool:
        """A layout's outcomes replace no label that the user made."""
        study, sources = self.study, self.data.sources
        if study.outcome.from_:
            return True
        if study.population and study.population.controls:
            if not has_outcome_records(self.data):
                raise InputError(
                    "population.controls needs outcome.from, which says who is a case."
                )
            return True
        if not (study.examples.labels and has_outcome_records(self.data)):
            return False
        table = (
            sources.events(str(study.population.from_)) if study.population else sources.examples
        )
        return not any(map(table.find, study.examples.labels))

    def finished(self, output: Path | None) -> pa.Table:
        if self.makes_labels:
            self._label()
        features = self._features()
        table, engine = self.data.examples.table, self.data.engine
        chosen = ", ".join(["row_no - 1", *self.added.values()])
        new = engine.arrow(f"SELECT {chosen} FROM {self.rows} ORDER BY row_no")
        added = dict(zip(self.added, new.columns[1:], strict=True)) | features
        zone, as_text = self.study.moment.zone, output is not None and is_text(output)
        mark = decimal_mark(table) if as_text else None
        if mark and self.study.population:
            # The column that showed what 8.890 means may not be among the few that are carried.
            old = typed_rows(table, zone, keep_text=True, times=False)
            mark = mark if output and delimiter_for(output, table.delimiter) == ";" else "."
        elif as_text:
            old = table.fetch(f"FROM {table.sql}")
        else:
            old = typed_rows(table, zone, keep_text=True)
        replaced = [column.name for name in added if (column := table.find(name))]
        rows = old.drop_columns(replaced).take(new[0])
        for name, cells in added.items():
            rows = rows.append_column(name, cells)
        if replaced:
            self.notes.append(Text("Computed anew: {names}.", names=tuple(map(Name, replaced))))
        # Beside 0,19 a computed 1.125 would be read back as 1,125.
        return with_decimal_commas(rows) if mark == "," else rows

    def _of_population(self) -> Table:
        study = self.study
        built: list[str | None] = list(self.recipes)
        if self.makes_labels:
            built += [*study.examples.labels, study.examples.follow_up, study.outcome.time]
        population = PopulationExamples(study, self.data, built)
        candidates = population.candidates()
        self.notes += population.notes
        self.steps += candidates.attrition
        self._need_rows()
        return population.as_examples(candidates)

    def _label(self) -> None:
        data, spec = self.data, self.study.outcome
        if spec.from_:
            self._events(spec.from_)
        found, time = outcomes_by_row(data)
        if data.examples.moment.width == WHOLE_DAY != time.width:
            if spec.horizon and spec.horizon.unit == "microseconds" and spec.horizon.size % DAY:
                raise InputError(
                    "The moments are whole days, so outcome.horizon must be whole days too."
                )
            says = "The moments are whole days: an outcome on that day is at the moment, and in no label."
            self.notes.append(Text(says))
        self.rows = f"(SELECT * FROM {self.rows} LEFT JOIN {found} USING (row_no))"
        if not data.engine.has_rows(found):
            key = "outcome.where" if spec.from_ else "the outcome under [omop]"
            self.notes.append(
                Text("No record is an outcome. Check {key} and the identifiers.", key=key)
            )
        if data.engine.has_rows(f"{found} WHERE undated"):
            self._step(Text("with no undated outcome"), ALL_DATED)
        if not spec.recurs:
            self._step(Text("whose outcome is still to come"), STILL_TO_COME)
        seen, assumed = end_of_observation(data)
        self.rows = seen.beside(self.rows)
        self.notes += assumed
        if seen.ends:
            says = "whose observation had begun by the moment"
            self._step(Text(says), f"{seen.until.at} IS NOT NULL")
        if isinstance(spec.observed_until, str):
            refuse_if_often_empty(data, self.rows, seen.until)
        label, happened = self.study.examples.labels[0], "first_within"
        if follow_up := self.study.examples.follow_up:
            survival = time_to_event(data, self.rows, seen, follow_up)
            self._step(Text("still observed at the moment"), survival.followed)
            self.notes += survival.notes
            self.added |= {follow_up: survival.time, label: survival.event}
            happened = f"(CASE WHEN {survival.event} = 1 THEN first_within END)"
        else:
            self._step(*fully_observed(data, self.rows, seen))
            self.added[label] = "CAST(first_within IS NOT NULL AS INTEGER)"
        if spec.time:
            self.added[spec.time] = as_column(replace(time, at=happened))[0]

    def _features(self) -> dict[str, pa.Array | pa.ChunkedArray]:
        only = f"row_no IN (SELECT row_no FROM {self.rows})"
        features = declared_features(self.study, self.recipes, self._events, only)
        if names := tuple(Name(name) for name, cells in features.items() if _is_idle(cells)):
            says = "No record counted for {names}. Check the where, the window and the identifiers."
            self.notes.append(Text(says, names=names))
        return features

    def _events(self, name: str) -> Events:
        events = self.data.events(name)
        if doubt := events.midnight_doubt:
            raise InputError(in_words(doubt))
        if not self.study.waives("id-mismatch") and (pair := events.near_match()):
            raise InputError(
                f"The examples have {pair[0]!r} and {name} has {pair[1]!r}, so those records would be "
                "lost. Write each identifier in one way, or waive id-mismatch if they differ."
            )
        return events

    def _step(self, says: Text, condition: str) -> None:
        self.rows = f"(SELECT * FROM {self.rows} WHERE {condition})"
        self.steps.append((says, self.data.engine.count(self.rows)))
        self._need_rows()

    def _need_rows(self) -> None:
        if not self.steps[-1][1]:
            raise InputError(f"No example is left.\n{Built(None, tuple(self.steps), ())}")
