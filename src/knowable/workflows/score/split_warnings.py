"""Signs that the scored rows are not as new to the model as the study says."""

from collections.abc import Iterator

import numpy as np

from knowable.findings import Name, Text
from knowable.study import Claim
from knowable.tables.sites import loose_site
from knowable.workflows.score.held_out import HeldOut


def shared_with_training(held_out: HeldOut) -> Iterator[Text]:
    data = held_out.data
    examples, claim = data.examples, data.study.claim
    if not data.split or data.split.fault or not held_out.rows.any():
        return
    promised = []
    if examples.site and (claim is Claim.NEW_SITES or held_out.is_external):
        promised.append((loose_site(), examples.site.name, "a site", "sites"))
    if examples.entity and ((claim and claim.new_entities) or held_out.is_external):
        promised.append((examples.entity.sql, examples.entity.name, "an entity", "entities"))
    for key, column, a_unit, units in promised:
        keyed = f"(SELECT *, {key} AS alike FROM {data.split.rows})"
        shared = data.split.held_out_rows("alike", keyed, ordered=data.study.claims_later)
        rows = np.asarray(data.engine.arrow(f"SELECT DISTINCT row_no - 1 FROM {shared}")[0])
        if count := int(held_out.rows[rows].sum()):
            says = (
                "Some held-out rows have" if data.study.private else "{n:held-out row} {n:has|have}"
            )
            says += (
                " {a_unit} ({column}) that training has too, so this is no score on new {units}. "
                "Run knowable audit on the study."
            )
            yield Text(
                says,
                n=None if data.study.private else count,
                a_unit=a_unit,
                column=Name(column),
                units=units,
            )
