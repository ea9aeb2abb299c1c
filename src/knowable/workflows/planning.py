"""Plans a new split, which keeps whole all that the checks would object to parting."""

from knowable.checks import all_checks, by_precedence
from knowable.findings import Text
from knowable.grouping import Grouping
from knowable.splitting.clusters import Clusters, clusters
from knowable.splitting.planner import Planner, claim_of, plan
from knowable.tables import Data


def plan_split(data: Data) -> tuple[Planner, Clusters, list[Text]]:
    """The planner, the clusters that it keeps whole, and notes on how they were found."""
    claim = claim_of(data)
    found: list[Grouping | Text] = []
    for check in by_precedence(all_checks().values()):
        if "keeps_whole" in check.traits and not data.study.waives(check.name):
            found += check.traits["keeps_whole"](data)
    whole = clusters(data, claim, [one for one in found if isinstance(one, Grouping)])
    notes = [one for one in found if isinstance(one, Text)]
    planner = plan(data, claim, whole)
    if planner.hint:
        notes.append(planner.hint)
    return planner, whole, notes
