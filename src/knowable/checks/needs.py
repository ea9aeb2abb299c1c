"""The declarations that checks depend on."""

from knowable.checks.registry import Need
from knowable.tables.positive import positive_of

ENTITY = Need("examples.entity (--entity)", lambda data: data.examples.entity)
UNIT = Need(ENTITY.declaration, lambda data: data.examples.units)
KEY = Need("examples.key (--key)", lambda data: data.examples.key)
TIME = Need("examples.time (--time)", lambda data: data.examples.time_column)
SPLIT = Need("a split (--split or --test)", lambda data: data.split)
EVENTS = Need("an [events.NAME] source", lambda data: data.timed_sources)
HISTORY = Need("moment.history", lambda data: data.study.moment.history is not None)
HORIZON = Need("outcome.horizon (--horizon)", lambda data: data.study.outcome.horizon is not None)
TARGET = Need("examples.target (--target)", lambda data: data.examples.target)
YES_OR_NO = Need(
    "a yes-or-no target (--positive)",
    lambda data: any(positive_of(data, target) for target in data.examples.targets),
)
FEATURES = Need("a feature column", lambda data: data.examples.features)
BINS = Need(
    "a [columns] table (knowable init drafts one)", lambda data: data.study.columns is not None
)
