"""Makes the table of examples for `build`, from the records that `[population]` names."""

from collections.abc import Collection
from dataclasses import replace

from knowable.engines import Column, Kind
from knowable.findings import Name, Text
from knowable.study import Study
from knowable.tables import Data
from knowable.tables.identifiers import unit_parts
from knowable.tables.numbers import decimal_mark
from knowable.tables.population import Candidates, as_column, candidates
from knowable.tables.records import Records
from knowable.tables.table import Table
from knowable.tables.times import settle_time
from knowable.workflows.risk_sets import RiskSets


class PopulationExamples:
    def __init__(self, study: Study, data: Data, built: Collection[str | None]) -> None:
        """`built` names the columns that `build` will compute, which are not taken from the records."""
        assert study.population and study.population.from_
        self._study, self._data, self._built = study, data, built
        source = study.population.from_
        self._records = Records(data.sources.events(source), data.study, source, data.sources)
        self.notes: list[Text] = []

    def candidates(self) -> Candidates:
        study, spec = self._study, self._study.examples
        records = self._records
        assert study.population and spec.entity
        own = {*spec.entity.columns, spec.time, spec.episode, *self._built}
        known = (entry.known for entry in (study.columns or {}).values())
        wanted = [*spec.key, *spec.group_columns, *spec.sites, spec.split, *spec.labels]
        wanted += [spec.follow_up, *(study.columns or {}), *known]
        wanted += [name for source in study.events.values() for name in source.link]
        wanted += spec.ignore
        found = (records.table.find(name) for name in wanted if name and name not in own)
        carried = list(dict.fromkeys(filter(None, found)))
        if study.population.controls:
            risk_sets = RiskSets(self._data, records, self.as_examples)
            made = risk_sets.sample()
            self.notes += risk_sets.notes
        else:
            made = candidates(study, records, carried, self._features_among(carried))
            self._note_unavailable(made)
        return made

    def as_examples(self, made: Candidates) -> Table:
        records = self._records
        study, spec, until = self._study, self._study.examples, self._study.outcome.observed_until
        assert records.entity and spec.entity and spec.time
        moment, kind = as_column(made.moment)
        entity_kind = Kind.INTEGER if records.entity.integer else Kind.TEXT
        parts = unit_parts("entity", len(spec.entity.columns))
        named = zip(spec.entity.columns, parts, strict=True)
        columns = [Column(name, part, entity_kind) for name, part in named]
        columns += [Column(spec.time, moment, kind, made.moment.zone), *made.carried]
        relation = made.sql
        if made.episodes:
            columns.append(Column(spec.episode or "episode", "CAST(episode AS VARCHAR)", Kind.TEXT))
        if isinstance(until, str):
            ends = records.table.column(until, "outcome.observed_until")
            last = settle_time(records.table, ends, study.moment.zone)
            relation += f""" LEFT JOIN (SELECT {records.entity.sql} AS entity, MAX({last.at}) AS until
                FROM {records.table.sql} GROUP BY 1) USING (entity)"""
            columns.append(Column(until, *as_column(replace(last, at="until")), last.zone))
        selected = ", ".join(f"{column.sql} AS c{at}" for at, column in enumerate(columns))
        local = self._data.sources.local_engine
        if records.engine is not local:
            relation = local.bring(records.engine, f"SELECT * FROM {relation}")
        kept = local.keep(f"SELECT * FROM (SELECT {selected} FROM {relation}) ORDER BY ALL")
        placed = tuple(replace(column, sql=f"c{at}") for at, column in enumerate(columns))
        # The few columns that are carried may no longer show what the source's marks mean.
        reading = records.table.reading.model_copy(update={"decimal": decimal_mark(records.table)})
        return replace(
            records.table,
            engine=local,
            label="the examples",
            sql=kept,
            columns=placed,
            reading=reading,
        )

    def _features_among(self, carried: list[Column]) -> list[Column]:
        """Those that the study takes to be known at the moment. The audit judges any other by its own time."""
        spec, records = self._study.examples, self._records
        roles = [*spec.key, *spec.group_columns, *spec.ignore, *spec.sites, spec.split]
        roles += [*spec.labels, spec.follow_up]
        roles += [name for source in self._study.events.values() for name in source.link]
        not_features = {records.table.find(name) for name in roles if name}
        in_time = {
            records.table.find(name)
            for name, column in (self._study.columns or {}).items()
            if not (column.unknowable or column.known or column.accumulates)
        }
        return [column for column in carried if column in in_time - not_features]

    def _note_unavailable(self, made: Candidates) -> None:
        names = tuple(Name(column.name) for column in made.carried if column in made.features)
        if names and (late := self._records.engine.count(f"{made.sql} WHERE NOT in_time")):
            says = "{names} {names:is|are} empty for {n:candidate}, whose record was not yet available."
            self.notes.append(Text(says, names=names, n=late))
