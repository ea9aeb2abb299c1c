from collections.abc import Iterator

from knowable.checks.needs import EVENTS
from knowable.checks.offenders import offenders
from knowable.checks.registry import Need, check
from knowable.findings import Finding
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.events import Events
from knowable.tables.identifiers import settle_id
from knowable.tables.labels import time_of


def _sources(data: Data) -> list[Events]:
    name = data.study.examples.episode
    sources = map(data.events, data.timed_sources)
    return [
        events for events in sources if events.spec.episode or (name and events.table.find(name))
    ]


_LABELLED = Need("outcome.labelled_at", lambda data: data.study.outcome.labelled_at)
_EPISODE = Need(
    "examples.episode, and a source that has it",
    lambda data: data.examples.episode and _sources(data),
)


@check("reopened-episode", _LABELLED, EVENTS, _EPISODE, family="outcome", leakage="time")
def reopened_episode(data: Data) -> Iterator[Finding]:
    """A record was added to an episode after that episode was labelled.

    For example, a closed ticket is opened again, or a charge is added to a finished hospital stay.
    The episode was not over when it was labelled. Its label, and any total over its records,
    therefore depends on when the table was made.

    Label an episode only once it has had no new record for long enough, or let a late record start
    a new episode.
    """
    stored, labelled = time_of(data, "labelled_at").stored("labelled")
    for events in _sources(data):
        name = events.spec.episode or str(data.study.examples.episode)
        column = events.table.column(name, f"events.{events.name}.episode")
        episode = settle_id(events.table, column)
        examples = events.each_example([*stored, "episode"])
        later = " OR ".join(TimeComparison(stamp, labelled).after for stamp in events.stamps)
        landed = f"""(
            SELECT row_no, bool_or({later}) AS reopened, bool_or(({later}) IS NULL) AS undated
            FROM {events.records(extra=[f"{episode.text} AS record_episode"])}
            JOIN {examples} USING ({events.owner_columns}) WHERE record_episode = episode GROUP BY row_no)"""
        matched = events.engine.has_rows(landed)
        known = "episode IS NOT NULL AND NOT COALESCE(undated, FALSE)" if matched else "FALSE"
        yield offenders(
            data,
            f"CASE WHEN reopened THEN TRUE WHEN {known} THEN FALSE END",
            "{n:is an episode|are episodes} that got a record after being labelled",
            "Label an episode only once it has been quiet for long enough, or start a new one.",
            times={"labelled": labelled},
            lacking="an episode or a time",
            among=(events, f"{examples} LEFT JOIN {landed} USING (row_no)"),
        )
