"""The declared page: what a row is, when the prediction is made, whom the model is for."""

from knowable.study.loading import Location, as_study
from knowable.study.model import (
    Boundary,
    Claim,
    EntitySpec,
    EventsSpec,
    ExamplesSpec,
    Reading,
    Study,
    Waiver,
)
from knowable.study.recipes import ColumnSpec
