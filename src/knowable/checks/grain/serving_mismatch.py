from collections.abc import Iterator
from dataclasses import replace

from knowable.checks.needs import KEY
from knowable.checks.registry import Need, check
from knowable.checks.wording import named, part_of
from knowable.engines import Column
from knowable.findings import DropColumns, Finding, Text, Verdict
from knowable.tables import Data
from knowable.tables.boundary import Held
from knowable.tables.identifiers import settle_id
from knowable.tables.table import Table
from knowable.tables.times import INSTANT, WHOLE_DAY, settle_time

_SERVING = Need("[serving]", lambda data: data.study.serving)
_MUCH_EMPTIER = 0.5


@check("serving-mismatch", _SERVING, KEY, family="grain", leakage="sampling", judges_features=True)
def serving_mismatch(data: Data) -> Iterator[Finding]:
    """Requests to the model in use are not the kind of row that it was trained on.

    Each request must be exactly one example. It matches none if part of its key is empty, or if it
    lies in the examples' period and no example has its key. It matches several if it lacks a column
    of the key that tells examples apart. Requests from after the last example, or a table of which
    none is an example, are new, and are checked for their key and features only.

    A request lacks a feature if the column is absent, or is empty where training never is, or is
    empty on over half of the requests more than in training.

    Train on rows of the grain that is served, with the columns that a request has.
    """
    requests = data.sources.requests
    findings = [*_grain(data, requests), *_features(data, requests)]
    says = Text(
        "Each request has a whole key and every feature, and none matches several examples."
    )
    compared = requests.engine.count(requests.sql)
    for finding in findings or [Finding(Verdict.CLEAR, says, source="serving")]:
        yield replace(finding, counts={"compared": compared, **finding.counts})


def _grain(data: Data, requests: Table) -> Iterator[Finding]:
    examples = data.examples
    shared = {column: own for column in examples.key if (own := requests.find(column.name))}
    absent = [column for column in examples.key if column not in shared]
    if not shared:
        says = Text("The requests have no column of the key, {key}.", key=named(absent))
        yield Finding(
            Verdict.UNCHECKED, says, Text("Log the key with each request."), source="serving"
        )
        return
    theirs, ours, new, finer = [], [], "FALSE", False
    for at, (column, own) in enumerate(shared.items()):
        pair = settle_id(requests, own).text, examples.key_sql[column]
        if column == examples.time_column:
            asked = settle_time(requests, own, data.study.moment.zone)
            pair = Held(asked, examples.moment).starts
            finer = asked.width == INSTANT and examples.moment.width == WHOLE_DAY
            new = f"k{at} > {data.engine.value(f'SELECT COALESCE(MAX({pair[1]}), 0) FROM {examples.core}')}"
        theirs.append(f"{pair[0]} AS k{at}")
        ours.append(f"{pair[1]} AS k{at}")
    keys = ", ".join(f"k{at}" for at in range(len(shared)))
    known = requests.engine.bring(
        examples.engine,
        f"SELECT {keys}, COUNT(*) AS matches FROM (SELECT {', '.join(ours)} FROM {examples.core}) GROUP BY {keys}",
    )
    rows = f"(SELECT *, {', '.join(theirs)} FROM {requests.sql}) LEFT JOIN {known} USING ({keys})"
    total, matched = requests.engine.row(f"SELECT COUNT(*), COUNT(matches) FROM {rows}")
    none = " OR ".join(f"k{at} IS NULL" for at in range(len(shared)))
    none += f" OR (matches IS NULL AND NOT {new})" if matched or finer else ""
    unmatched, several = requests.engine.row(
        f"SELECT COUNT(CASE WHEN {none} THEN 1 END), COUNT(CASE WHEN matches > 1 THEN 1 END) FROM {rows}"
    )
    if unmatched or several:
        says = Text(
            "{rows} {n:is|are} not one example: {none} {none:matches|match} none, and {several} "
            "{several:matches|match} several.{why}",
            rows=part_of(unmatched + several, total, "request"),
            n=unmatched + several,
            none=unmatched,
            several=several,
            why=Text(" Requests have no {absent}.", absent=named(absent)) if absent else "",
        )
        yield Finding(
            Verdict.VIOLATION,
            says,
            Text("Train on rows of the grain that is served."),
            source="serving",
            counts={
                "rows": unmatched + several,
                "unmatched": unmatched,
                "several": several,
                "total": total,
            },
            tables={"rows": lambda: requests.fetch(f"FROM {rows} WHERE {none} OR matches > 1")},
        )


def _features(data: Data, requests: Table) -> Iterator[Finding]:
    examples = data.examples
    served = {column: own for column in examples.features if (own := requests.find(column.name))}

    def emptiness(table: Table, columns: list[Column]) -> list[float]:
        counts = "".join(f", COUNT({table.text(column, category=True)})" for column in columns)
        total, *filled = table.engine.row(f"SELECT COUNT(*){counts} FROM {table.sql}")
        return [1 - count / total for count in filled]

    shares = zip(
        served,
        emptiness(examples.table, [*served]),
        emptiness(requests, [*served.values()]),
        strict=True,
    )
    emptier = [
        c for c, trained, asked in shares if asked > (trained + _MUCH_EMPTIER if trained else 0)
    ]
    absent = [column for column in examples.features if column not in served]
    if not (lacking := [*absent, *emptier]):
        return
    empty = (f"{requests.text(served[column], category=True)} IS NULL" for column in emptier)
    rows = f"FROM {requests.sql} WHERE {'TRUE' if absent else ' OR '.join(empty)}"
    count = requests.engine.value(f"SELECT COUNT(*) {rows}")
    yield Finding(
        Verdict.VIOLATION,
        Text(
            "{n:request} {n:lacks|lack} {names}, which training has.", n=count, names=named(lacking)
        ),
        Text("Train without what a request does not have, or make it available in time."),
        DropColumns(*(column.name for column in lacking)),
        source="serving",
        counts={"rows": count},
        tables={"rows": lambda: requests.fetch(rows)},
    )
