"""Plans a new split, which keeps whole all that the checks would object to parting."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial

from knowable.checks import Check, all_checks, by_precedence
from knowable.findings import Text
from knowable.grouping import Grouping
from knowable.splitting.clusters import Clusters, clusters
from knowable.splitting.from_study import claim_of, plan
from knowable.splitting.planner import Planner
from knowable.tables import Data
from knowable.workflows.second_thread import has_use_for_a_second_thread, measuring_ahead


def searching_ahead(data: Data) -> AbstractContextManager[None]:
    """While the block runs, make the long searches that `plan_split` will need."""

    def search(check: Check) -> None:
        list(check.traits["keeps_whole"](data))

    if not has_use_for_a_second_thread(data):
        return nullcontext()
    # This calls the user's splitter, which should not be left to the second thread.
    _ = data.split
    long = [check for check in all_checks().values() if check.traits.get("searches_long")]
    wanted = [check for check in long if not data.study.waives(check.name)]
    return measuring_ahead(data, [partial(search, check) for check in reversed(wanted)])


def plan_split(data: Data) -> tuple[Planner, Clusters, list[Text]]:
    """The planner, the clusters that it keeps whole, and notes on how they were found."""
    claim = claim_of(data)
    found: list[Grouping | Text] = []
    with searching_ahead(data):
        for check in by_precedence(all_checks().values()):
            if "keeps_whole" in check.traits and not data.study.waives(check.name):
                found += check.traits["keeps_whole"](data)
    whole = clusters(data, claim, [one for one in found if isinstance(one, Grouping)])
    notes = [one for one in found if isinstance(one, Text)]
    planner = plan(data, claim, whole)
    if planner.hint:
        notes.append(planner.hint)
    return planner, whole, notes
