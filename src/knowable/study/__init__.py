"""The declared page: what a row is, when the prediction is made, whom the model is for."""

from knowable.study.claims import Claim
from knowable.study.keys import Location, StudyKeys, StudyOrTable
from knowable.study.loading import as_study
from knowable.study.model import Boundary, EventsSpec, Study, Waiver
from knowable.study.reading import Reading
from knowable.study.recipes import ColumnSpec
