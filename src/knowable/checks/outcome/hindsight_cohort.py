from collections.abc import Iterator

from knowable.checks.needs import ENTITY, TIME
from knowable.checks.offenders import offenders
from knowable.checks.registry import Need, check, skipped
from knowable.findings import Finding, Name, Share, Text, Verdict
from knowable.study.durations import DAY, micros
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.events import Events

_POPULATION = Need(
    '[population], or grain = "snapshot"',
    lambda data: data.study.population or data.study.examples.grain == "snapshot",
)
_MEMBERS = Need(
    "[population], the records from which the entities were chosen",
    lambda data: data.study.population,
)
# Survivorship is judged only where fair sampling would have chosen this many of those who leave.
# Where 10 are expected, chance gives 2 or fewer about 3 times in 1,000.
_FEWEST_EXPECTED = 10
# The examples may hold at most this share of the leavers that were expected. It is a judgement:
# higher flags cohorts that merely favour active entities, and lower misses a filter with exceptions.
_MOST_CHOSEN = 0.2
# In snapshots, it is odd that nobody leaves only if many arrive: this many, and this share of all.
# Both are judgements: lower flags a stable panel that gained a few members.
_FEWEST_ARRIVALS = 20
_ARRIVING_SHARE = 0.2
# Without `active_within`, an entity could have been chosen if it has a record this long before the
# first moment, or as long before it as the moments span. A year allows for annual customers.
_ACTIVE_WITHIN = 365 * DAY
# Without `active_within`, an entity stays if it has a record in this last share of the study's span.
_LAST_SHARE = 0.1
_REMEDY = "Choose the entities at each moment from what was known by then, as knowable build does."


@check("hindsight-cohort", _POPULATION, ENTITY, TIME, family="outcome", leakage="sampling")
def hindsight_cohort(data: Data) -> Iterator[Finding]:
    """The entities were chosen with knowledge from after the prediction time.

    An example is a violation if its entity, such as its patient or customer, qualified for the
    study only later. That means that the entity has a record in `population.from` after the
    prediction time, but had none by then, or none within `population.active_within`. A filter such
    as "active in the last year" has this effect if it has no upper bound.

    Survivorship bias is a suspect. Its sign is that entities whose records in `population.from`
    stop early are missing from the examples, while entities whose records go on are present. A
    study of snapshots may have no such source. The sign is then that many entities join over time
    and none ever leaves. If such a study does not show that sign, the check is skipped, since
    nothing says who else could have been chosen.

    At each prediction time, choose the entities from what was known by then, as `knowable build`
    does.
    """
    population = data.study.population
    if not (population and population.from_):
        yield _nobody_leaves(data) or skipped(_MEMBERS)
        return
    events = data.events(population.from_)
    qualifies = f"{events.where(population.where, 'population.where')} AS counts"
    records = f"(SELECT * FROM {events.records(extra=[qualifies])} WHERE counts)"
    within = None if population.active_within is None else micros(population.active_within)
    admitted = _admitted_early(data, events, records, within)
    survivors = _survivors(data, events, records, within)
    if admitted.verdict is not Verdict.CLEAR or not survivors:
        yield admitted
    if survivors:
        yield survivors


def _admitted_early(data: Data, events: Events, records: str, within: int | None) -> Finding:
    held, examples = TimeComparison(events.time(), data.examples.moment), events.each_example()
    # An event or an episode qualifies by the very record that starts it.
    by_then = f"NOT {held.after}"
    if within is not None:
        by_then += f" AND NOT {held.older_than(within)}"
    seen = f"""(
        SELECT row_no, bool_or({by_then}) AS qualified, bool_or({held.after}) AS comes_later
        FROM {records} JOIN {examples} USING ({events.owner_columns}) GROUP BY row_no)"""
    return offenders(
        data,
        "CASE WHEN qualified THEN FALSE WHEN comes_later THEN TRUE END",
        "{n:is|are} of an entity that qualifies only by a record after the moment",
        _REMEDY,
        lacking="any record that qualifies them",
        among=(events, f"{examples} LEFT JOIN {seen} USING (row_no)"),
    )


def _survivors(data: Data, events: Events, records: str, within: int | None) -> Finding | None:
    record, start = TimeComparison(events.time(), data.examples.moment).starts
    first, last = data.engine.row(f"SELECT MIN({start}), MAX({start}) FROM {data.examples.core}")
    if first is None or events.spec.link:
        return None
    end = events.engine.value(f"SELECT MAX({record}) FROM {records}")
    if end is None:
        return None
    # A source may end with the study, or just before its last moment. Those who stay are then the
    # entities that are still active when it ends.
    still_active = end - (within if within is not None else int(_LAST_SHARE * (last - first)))
    closing = min(last, still_active) if still_active > first else last
    if within is None:
        # An entity that fell silent before the first moment may have been left out in fairness.
        within = max(last - first, _ACTIVE_WITHIN) if end > last else 0
    # Those who were there to be chosen at some moment, and whether they stay to the close.
    groups = events.engine.rows(f"""
        SELECT stays, COUNT(*), COUNT(chosen) FROM (
            SELECT owner_0, MAX({record}) > {closing} AS stays FROM {records} GROUP BY owner_0
            HAVING MIN({record}) < {last} AND MAX({record}) >= {first - within})
        LEFT JOIN (SELECT DISTINCT owner_0, 1 AS chosen FROM {events.each_example()}) USING (owner_0)
        GROUP BY stays ORDER BY stays""")
    if len(groups) < 2:
        return None
    (_, leavers, chosen_leavers), (_, stayers, chosen_stayers) = groups
    expected = leavers * chosen_stayers / stayers
    if expected < _FEWEST_EXPECTED or chosen_leavers > _MOST_CHOSEN * expected:
        return None
    says = Text(
        "The examples hold {stayers} of the entities whose records in {source} go on to the end of "
        "the study, and {leavers} of the {n} whose records stop before it.",
        stayers=Share(chosen_stayers, stayers),
        leavers=Share(chosen_leavers, leavers),
        n=leavers,
        source=Name(events.name),
    )
    counts = {"compared": leavers + stayers, "entities": leavers - chosen_leavers}
    return Finding(Verdict.SUSPECT, says, Text(_REMEDY), source=events.name, counts=counts)


def _nobody_leaves(data: Data) -> Finding | None:
    spans = f"SELECT MIN(moment) AS arrives, MAX(moment) AS leaves FROM {data.examples.core} GROUP BY entity"
    entities, arrivals, departures = data.engine.row(f"""
        SELECT COUNT(*), COUNT(CASE WHEN arrives > opening THEN 1 END), COUNT(CASE WHEN leaves < closing THEN 1 END)
        FROM (SELECT *, MIN(arrives) OVER () AS opening, MAX(leaves) OVER () AS closing FROM ({spans}))""")
    if departures or arrivals < max(_FEWEST_ARRIVALS, _ARRIVING_SHARE * entities):
        return None
    says = "{n} of {all:entity} arrive after the first moment, and not one leaves before the last."
    counts = {"compared": entities, "entities": entities}
    return Finding(
        Verdict.SUSPECT, Text(says, n=arrivals, all=entities), Text(_REMEDY), counts=counts
    )
