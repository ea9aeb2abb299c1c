"""What an audit will be billed, worked out from free dry runs before any of it starts.

Which queries follow depends on what the first ones find. So each check declares its `passes`, how
often it reads a source when it finds a fault. The limit on each query catches whatever that misses.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from knowable.checks import Check
from knowable.checks.needs import FEATURES, HISTORY, TARGET
from knowable.checks.registry import Passes
from knowable.engines import Column, Kind
from knowable.engines.billing import LEAST_BILLED, RAISE_THE_LIMIT, Bill, in_gigabytes
from knowable.errors import EmptyError, InputError, WarehouseError
from knowable.findings import Text
from knowable.progress import announce
from knowable.study import Study
from knowable.study.warehouses import Warehouse
from knowable.tables import Data
from knowable.tables.records import Records
from knowable.tables.table import Table

# Sending this many examples takes some twenty requests, and several checks need a form of their own.
MOST_LOCAL_EXAMPLES = 1_000_000
# A timeline takes three passes over a source, and the labels take two over that of the outcomes.
_PICTURES, _LABELS = Passes(3), Passes(2, labelled_by="concept")
# Each level of a walk up or down the hierarchy is a pass, and a closure takes two levels each way.
_HIERARCHY_PASSES = 6
# Observation periods are read for each example's end, and for the last end of all.
_PERIOD_PASSES = 2
# Concepts are named and mapped for the features, and again for the findings.
_LOOKUPS = 2
# Most queries read only stored results, and bill the least that there is. These are as measured.
_SMALL_QUERIES_FOR_A_SOURCE = {"used": 12, "history": 4}
_SMALL_QUERIES_FOR_THE_EXAMPLES = 20
# Sources beyond these would bury the advice.
_MOST_NAMED = 3

_Reading = tuple[Table, Sequence[Column | None], int]
"""A table, some of its columns, and how often they are read."""


def estimate_bill(
    data: Data, checks: Collection[Check], *, audits: int = 1, pictures: bool = False
) -> list[Text]:
    """A note with the estimate, if any source is billed. Raises if the work cannot be afforded."""
    study = data.study
    places = [spec.source for spec in (*study.sources, study.hierarchy) if spec]
    places += study.omop.places if study.omop else ()
    if not any(isinstance(place, Warehouse) and place.kind == "bigquery" for place in places):
        return []
    announce("Estimating what BigQuery will bill")
    cost, costs, bill = cache(_cost), Counter[str](), None
    for table, columns, passes in _readings(data, checks, pictures):
        if table.engine.bill:
            bill = table.engine.bill
            costs[table.label] += audits * passes * cost(table, frozenset(filter(None, columns)))
    if not bill:
        return []
    _refuse_if_unaffordable(costs, bill)
    # A view or a query was not looked into when it was opened, since that is billed.
    if not (examples := data.examples).count:
        raise EmptyError(f"{examples.table.label} is empty: it has column names but no rows.")
    says = "BigQuery was estimated to bill about {size}."
    return [Text(says, size=in_gigabytes(costs.total()))]


def _cost(table: Table, columns: frozenset[Column]) -> int:
    """Of one query that reads these columns, beside a stored result."""
    if not columns:
        return LEAST_BILLED
    selected = ", ".join(sorted(column.sql for column in columns))
    return table.engine.cost(f"SELECT {selected} FROM {table.sql}") + LEAST_BILLED


def _readings(data: Data, checks: Collection[Check], pictures: bool) -> Iterator[_Reading]:
    study, spec = data.study, data.study.examples
    tables = {name: data.sources.events(name) for name in study.events}
    # A cohort that is derived from the records is not opened here, since that would be billed.
    examples = None if spec.source is None else data.sources.examples
    if examples and examples.engine.bill:
        yield examples, examples.columns, 1
        yield examples, (), _SMALL_QUERIES_FOR_THE_EXAMPLES
    elif examples and any(table.engine.bill for table in tables.values()):
        _refuse_if_too_large(examples)
    # Only these needs can be tested for free.
    met = {
        TARGET: study.examples.target,
        FEATURES: examples and data.examples.features,
        HISTORY: study.moment.history is not None,
    }
    running = [check for check in checks if all(met.get(need, True) for need in check.needs)]
    passes = [check.traits["passes"] for check in running if "passes" in check.traits]
    if pictures:
        passes.append(_PICTURES)
    layout, judges_labels = data.sources.layout, any(one.family == "outcome" for one in running)
    # One pass finds a layout's outcomes, or else the cohort that is derived from them.
    is_named = study.outcome.from_ or (study.omop and study.omop.outcome_cohort)
    seeks_targets = judges_labels and not is_named
    if not examples and study.omop and study.omop.derives_its_cohort:
        seeks_targets = True
    with_targets = layout.outcome_sources if seeks_targets else []
    for name, table in tables.items():
        if table.engine.bill:
            records = Records(table, study, name)
            yield from _of_a_source(study, records, passes, name in with_targets)
    reads_periods = judges_labels and study.examples.target and not study.outcome.observed_until
    if reads_periods and (periods := layout.observation_periods):
        yield periods.table, periods.table.columns, _PERIOD_PASSES
    if not examples:
        yield next(iter(tables.values())), (), _SMALL_QUERIES_FOR_THE_EXAMPLES
    compares_concepts = any(some.needing == "concept" for some in passes)
    walks = study.target_concepts and (compares_concepts or with_targets)
    if walks and (hierarchy := data.sources.hierarchy):
        links, *lookups = hierarchy.columns_read()
        yield *links, _HIERARCHY_PASSES
        yield from ((table, columns, _LOOKUPS) for table, columns in lookups)


def _of_a_source(
    study: Study, records: Records, passes: Sequence[Passes], has_targets: bool
) -> Iterator[_Reading]:
    table, spec, declared = records.table, records.spec, records.columns
    unit = spec.entity or study.examples.entity
    owners = [table.find(name) for name in (*(unit.columns if unit else ()), *spec.link)]
    timing = [*owners, declared.get("time"), declared.get("available")]
    yield table, (), _SMALL_QUERIES_FOR_A_SOURCE[spec.role]
    if has_targets:
        yield table, [*timing, declared.get("concept")], 1
    if passes:
        # Whether a timestamp is always midnight, and so a date.
        yield from ((table, [column], 1) for column in declared.values() if _is_stamp(column))
        # The scan that the checks share, and the count of the records that it did not match.
        yield table, [*timing, declared.get("by")], 1
        yield table, owners, 1
    if study.outcome.from_ == records.name:
        passes = [*passes, _LABELS]
    for some in passes:
        if some.role in (None, spec.role) and some.needing in (None, *declared):
            further = [declared.get(key) for key in (some.needing, some.labelled_by) if key]
            count = some.count
            if some.for_each_label:
                count *= len(study.examples.labels) or 1
            yield table, table.columns if some.whole_rows else [*timing, *further], count


def _is_stamp(column: Column) -> bool:
    return column.kind.temporal and column.kind is not Kind.DATE


def _refuse_if_too_large(examples: Table) -> None:
    if examples.count > MOST_LOCAL_EXAMPLES:
        raise InputError(
            f"{examples.label} has {examples.count:,} rows, and at most {MOST_LOCAL_EXAMPLES:,} are sent "
            "to BigQuery. Load it into a table there, and give that as examples.source."
        )


def _refuse_if_unaffordable(costs: Counter[str], bill: Bill) -> None:
    if (total := costs.total()) <= bill.left:
        return
    largest = (f"{name} ({in_gigabytes(size)})" for name, size in costs.most_common(_MOST_NAMED))
    raise WarehouseError(
        f"BigQuery: this would bill about {in_gigabytes(total)}, and the limit is "
        f"{in_gigabytes(bill.limit)}, so no check was run. The largest parts: {', '.join(largest)}. "
        f"{RAISE_THE_LIMIT}, or choose fewer sources (omop.tables) or checks (--only)."
    )
