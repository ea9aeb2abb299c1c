"""Takes a date that the split goes against as the study's time, so that the split can be mended."""

from collections.abc import Iterable, Mapping
from typing import Any

from knowable.checks.splits._claims import supports
from knowable.findings import Finding, Name, Text
from knowable.findings.repairs import DeclareTime
from knowable.study import Claim, Study, as_study
from knowable.tables import Data
from knowable.tables.frame_index import with_named_dates


def with_assumed_time(
    study: Study, data: Data, findings: Iterable[Finding], *, same_features: bool = False
) -> tuple[Study, Text] | None:
    """The study with the time that one of the findings asks for, and a note that says so.

    A declared time is no feature, unless the model is to keep the `same_features`.
    """
    repairs = (finding.repair for finding in findings if isinstance(finding.repair, DeclareTime))
    if not (repair := next(repairs, None)):
        return None
    keys: dict[str, Any] = {}
    if repair.columns:
        (name,) = repair.columns
        says = "{name} was taken as the time."
    else:
        name, source = "date", study.examples.source
        while data.examples.table.find(name):
            name += "_"
        if isinstance(source, Mapping):
            keys["source"] = {side: with_named_dates(frame, name) for side, frame in source.items()}
        else:
            keys["source"] = with_named_dates(source, name)
        says = "The frame's index was named {name}, and taken as the time."
    if same_features:
        keys["features"] = [column.name for column in data.examples.features]
    if not study.claim and data.examples.entity:
        # Entities that the split kept apart are to stay apart. Others were meant to come back.
        apart = supports(data, Claim.NEW_ENTITIES)
        keys["claim"] = Claim.NEW_ENTITIES_LATER if apart else Claim.LATER_TIMES
    return as_study(study, time=name, **keys), Text(says, name=Name(name))
