"""What checks return, and the rules on who may see which value."""

from knowable.findings.audit import Audit
from knowable.findings.disclosure import Disclosure, in_words
from knowable.findings.finding import Evidence, Extras, Finding, Severity, Verdict
from knowable.findings.repairs import (
    Changes,
    DropColumns,
    RebuildFeatures,
    RefitStep,
    SetRowsAside,
    SplitAgain,
)
from knowable.findings.values import (
    Figure,
    Identifier,
    Instant,
    Length,
    Location,
    Name,
    Private,
    Share,
    Text,
    Value,
    each_once,
    sentences,
)
from knowable.stats.estimates import Estimate
