from collections.abc import Iterable, Iterator
from dataclasses import replace

from knowable.checks.needs import KEY
from knowable.checks.registry import Need, check
from knowable.checks.wording import named, part_of
from knowable.engines import Column
from knowable.findings import DropColumns, Finding, Text, Verdict
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.identifiers import settle_id
from knowable.tables.table import Table
from knowable.tables.times import INSTANT, WHOLE_DAY, settle_time

_SERVING = Need("[serving]", lambda data: data.study.serving)
# How much larger a feature's share of empty cells may be in requests than in training. The finding
# is a violation, so the margin is wide: a judgement of what drift alone would not explain.
_MUCH_EMPTIER = 0.5


@check("serving-mismatch", _SERVING, KEY, family="grain", leakage="sampling", judges_features=True)
def serving_mismatch(data: Data) -> Iterator[Finding]:
    """Requests to the model in use are not the kind of row that it was trained on.

    The check compares the table of requests in `[serving]` with the examples, which are the rows of
    the study's own table. Each request must correspond to exactly one example:

    - A request matches no example if part of its key is empty. It also matches none if it lies in
      the period that the examples cover, and no example has its key.
    - A request matches several examples if it lacks a column of the key that tells them apart. For
      example, the model was trained on visits, and a request names only the patient.

    Requests from after the last example are taken to be new. So are all the requests, if none of
    them matches an example. New requests are checked only for having a whole key and every feature.

    The requests lack a feature if its column is absent, or has empty cells where the training data
    has none. They also lack it if its share of empty cells is more than 50 percentage points above
    the share in training.

    Train on the same kind of row that is served, and use only the columns that a request has.
    """
    requests = data.sources.requests
    findings = [*_grain(data, requests), *_features(data, requests)]
    says = "Each request has a whole key and every feature, and none matches several examples."
    compared = requests.count
    for finding in findings or [Finding(Verdict.CLEAR, Text(says))]:
        yield replace(finding, source="serving", counts={"compared": compared, **finding.counts})


def _grain(data: Data, requests: Table) -> Iterator[Finding]:
    shared = _shared(requests, data.examples.key)
    absent = named(column for column in data.examples.key if column not in shared)
    if not shared:
        says = Text("The requests have no column of the key, {key}.", key=absent)
        yield Finding(Verdict.UNCHECKED, says, Text("Log the key with each request."))
        return
    rows, no_match = _matched_by_key(data, requests, shared)
    total, unmatched, several = requests.engine.row(f"""
        SELECT COUNT(*), COUNT(CASE WHEN {no_match} THEN 1 END), COUNT(CASE WHEN matches > 1 THEN 1 END)
        FROM {rows}""")
    if faulty := unmatched + several:
        says = Text(
            "{rows} {n:is|are} not one example: {none} {none:matches|match} none, and {several} "
            "{several:matches|match} several.{why}",
            rows=part_of(faulty, total, "request"),
            n=faulty,
            none=unmatched,
            several=several,
            why=Text(" Requests have no {absent}.", absent=absent) if absent else "",
        )
        yield Finding(
            Verdict.VIOLATION,
            says,
            Text("Train on rows of the grain that is served."),
            counts={"rows": faulty, "unmatched": unmatched, "several": several, "total": total},
            tables={"rows": lambda: requests.fetch(f"FROM {rows} WHERE {no_match} OR matches > 1")},
        )


def _matched_by_key(data: Data, requests: Table, shared: dict[Column, Column]) -> tuple[str, str]:
    """The requests with their number of `matches`, and the condition for "matches no example"."""
    examples, names = data.examples, [f"k{i}" for i in range(len(shared))]
    request_key, example_key = [], []
    is_new, finer_times = "FALSE", False
    for name, (column, served) in zip(names, shared.items(), strict=True):
        in_request, in_example = settle_id(requests, served).text, examples.key_sql[column]
        if column == examples.time_column:
            time = settle_time(requests, served, data.study.moment.zone)
            in_request, in_example = TimeComparison(time, examples.moment).starts
            finer_times = time.width == INSTANT and examples.moment.width == WHOLE_DAY
            last = data.engine.value(f"SELECT COALESCE(MAX({in_example}), 0) FROM {examples.core}")
            is_new = f"{name} > {last}"
        request_key.append(f"{in_request} AS {name}")
        example_key.append(f"{in_example} AS {name}")
    keys, keyed = ", ".join(names), f"(SELECT {', '.join(example_key)} FROM {examples.core})"
    counting = f"SELECT {keys}, COUNT(*) AS matches FROM {keyed} GROUP BY {keys}"
    known = requests.engine.bring(examples.engine, counting)
    rows = (
        f"(SELECT *, {', '.join(request_key)} FROM {requests.sql}) LEFT JOIN {known} USING ({keys})"
    )
    no_match = " OR ".join(f"{name} IS NULL" for name in names)
    # If no request is an example, they are all new, unless it is their finer times that differ.
    if requests.engine.value(f"SELECT COUNT(matches) FROM {rows}") or finer_times:
        no_match += f" OR (matches IS NULL AND NOT {is_new})"
    return rows, no_match


def _features(data: Data, requests: Table) -> Iterator[Finding]:
    served = _shared(requests, data.examples.features)
    in_training = _empty_shares(data.examples.table, served)
    in_requests = _empty_shares(requests, served.values())
    emptier = [
        column
        for column, trained, requested in zip(served, in_training, in_requests, strict=True)
        if requested > (trained + _MUCH_EMPTIER if trained else 0)
    ]
    absent = [column for column in data.examples.features if column not in served]
    if not (lacking := [*absent, *emptier]):
        return
    empty = (f"{requests.text(served[column], category=True)} IS NULL" for column in emptier)
    rows = f"{requests.sql} WHERE {'TRUE' if absent else ' OR '.join(empty)}"
    count = requests.engine.count(rows)
    says = "{n:request} {n:lacks|lack} {names}, which training has."
    yield Finding(
        Verdict.VIOLATION,
        Text(says, n=count, names=named(lacking)),
        Text("Train without what a request does not have, or make it available in time."),
        DropColumns(*(column.name for column in lacking)),
        counts={"rows": count},
        tables={"rows": lambda: requests.fetch(f"FROM {rows}")},
    )


def _shared(requests: Table, columns: Iterable[Column]) -> dict[Column, Column]:
    """Those of the examples' `columns` that the requests have too, each with the requests' own."""
    return {column: served for column in columns if (served := requests.find(column.name))}


def _empty_shares(table: Table, columns: Iterable[Column]) -> list[float]:
    counts = "".join(f", COUNT({table.text(column, category=True)})" for column in columns)
    total, *filled = table.engine.row(f"SELECT COUNT(*){counts} FROM {table.sql}")
    return [1 - count / total for count in filled]
