"""A few examples, drawn against their moment and horizon."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from knowable.engines import literal
from knowable.errors import InputError
from knowable.findings import Identifier, Text
from knowable.findings.pictures import Timelines
from knowable.output import replacing
from knowable.reports.png import is_png, to_png
from knowable.reports.timelines import in_characters
from knowable.sources.inputs import Inputs
from knowable.sources.loading import load_data
from knowable.study import Location, StudyOrTable, as_study
from knowable.study.keys import KeysButEntity
from knowable.tables import Data
from knowable.tables.event_scan import RecordMark
from knowable.tables.timelines import LANES, timelines, worst_examples
from knowable.tables.times import SAY_WHAT_NUMBERS_MEAN, Scale

# About a page.
_MOST_LANES = 24


@dataclass(frozen=True, repr=False)
class Timeline:
    """A few examples with their records. In a notebook it shows itself."""

    picture: Timelines

    def to_text(self, width: int = 100) -> str:
        """The drawing in characters, with real identifiers."""
        return "\n".join(in_characters(self.picture, width))

    def to_svg(self, *, show_ids: bool = False) -> str:
        """The drawing as SVG, with aliases and no dates unless `show_ids`."""
        from knowable.reports.html import to_svg

        return to_svg(self.picture, show_ids=show_ids)

    def to_png(self, *, show_ids: bool = False) -> bytes:
        """Like `to_svg`, as a PNG. It needs the `png` extra."""
        return to_png(self.to_svg(show_ids=show_ids))

    def _repr_svg_(self) -> str:
        return self.to_svg(show_ids=True)

    def __repr__(self) -> str:
        return self.to_text()


def timeline(
    data: StudyOrTable,
    entity: str | int | None = None,
    output: Location | None = None,
    *,
    count: int = LANES,
    show_ids: bool = False,
    **declared: Unpack[KeysButEntity],
) -> Timeline:
    """The examples of `entity`, or else the `count` with the most late records.

    `output` is an SVG or PNG file. It travels, so it has aliases and no dates unless `show_ids`.

    Example, on the files that `demo` writes:
        >>> knowable.timeline("knowable-demo/leaky.toml", "P045", "p045.svg").to_text().splitlines()[0]
        'The examples of P045'
    """
    study = as_study(data, **declared)
    if study.private:
        raise InputError(
            "A timeline shows single participants, which the All of Us rule does not let out. "
            'If it stays inside the workbench, set privacy = "standard".'
        )
    as_png = output is not None and is_png(output)
    loaded = load_data(study)
    if not loaded.examples.time_column:
        raise InputError("A timeline needs examples.time, the moment of prediction.")
    if loaded.examples.moment.scale is Scale.NUMBER:
        raise InputError(f"A timeline needs to know what the times mean. {SAY_WHAT_NUMBERS_MEAN}")
    title, chosen = (
        _worst(loaded, count) if entity is None else _of_entity(loaded, str(entity).strip())
    )
    drawn = Timeline(timelines(loaded, title, chosen))
    if output is not None:
        if as_png:
            content = drawn.to_png(show_ids=show_ids)
        else:
            content = drawn.to_svg(show_ids=show_ids).encode()
        with replacing(Path(output), Inputs(study)) as draft:
            draft.write_bytes(content)
    return drawn


def _worst(data: Data, count: int) -> tuple[Text, list[tuple[int, str | None]]]:
    if not data.timed_sources:
        raise InputError("A timeline draws records. Declare an [events.NAME] source.")
    scans = list(data.scans())
    at_fault = [
        scan for scan in scans if scan.events.spec.role == "used" and scan.records(RecordMark.LATE)
    ]
    worst = max(at_fault or scans, key=lambda scan: scan.records(RecordMark.LATE))
    source = worst.events.name
    if worst.events.spec.role == "history":
        says = "Some entities' whole records in {source}"
    elif worst.records(RecordMark.LATE):
        says = "The entities with the most late records in {source}"
    else:
        says = "No record of {source} is late"
    return Text(says, source=source), [(row, source) for row in worst_examples(data, source, count)]


def _of_entity(data: Data, entity: str) -> tuple[Text, list[tuple[int, str | None]]]:
    query = f"SELECT row_no FROM {data.examples.core} WHERE entity = {literal(entity)} ORDER BY moment, row_no"
    if not (rows := data.engine.rows(query)):
        raise InputError(f"No example has the entity {entity!r}.")
    sources: list[str | None] = [*data.timed_sources] or [None]
    lanes = [(row, source) for (row,) in rows for source in sources]
    says = "The examples of {entity}"
    if len(lanes) > _MOST_LANES:
        says += ", as far as they fit"
    return Text(says, entity=Identifier(entity)), lanes[:_MOST_LANES]
