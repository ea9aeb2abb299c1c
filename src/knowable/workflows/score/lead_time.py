"""How long before each outcome its first alert came."""

import numpy as np

from knowable.findings.scores import LeadTime
from knowable.stats.variables import Mask
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.in_memory import unit_numbers
from knowable.tables.times import settle_time


def lead_time(data: Data, alert: str, outcome: str, rows: Mask) -> LeadTime:
    examples, zone = data.examples, data.study.moment.zone
    table = examples.table
    held = TimeComparison(
        *(settle_time(table, table.column(name, "a time"), zone) for name in (alert, outcome))
    )
    times = data.engine.arrow(f"SELECT -{held.elapsed}, {held.moment.at} FROM {table.in_order}")
    lead, happened = (np.asarray(column).astype(float) for column in times.columns)
    entities = unit_numbers(data, "entity")
    rows = rows & ~np.isnan(happened)
    # An outcome may have many rows and alerts, and its first alert is the one that counts.
    outcomes, which = np.unique([entities[rows], happened[rows]], axis=1, return_inverse=True)
    first = np.full(outcomes.shape[1], np.nan)
    np.fmax.at(first, which.ravel(), lead[rows])
    leads = first[~np.isnan(first)]
    quantiles = (
        [round(q) for q in np.quantile(leads, [0.1, 0.5, 0.9])] if len(leads) else [None] * 3
    )
    return LeadTime(len(first), len(leads), int(np.sum(leads <= 0)), *quantiles)
