"""What checks return, and the rules on who may see which value."""

from knowable.findings.audit import Audit
from knowable.findings.disclosure import Disclosure
from knowable.findings.finding import Evidence, Finding, Severity, Verdict
from knowable.findings.signs import merge_signs
from knowable.findings.values import (
    Estimate,
    Figure,
    Identifier,
    Instant,
    Length,
    Name,
    Private,
    Share,
    Text,
    Value,
    sentences,
)
from knowable.findings.waivers import WaiverUse, apply_waivers

__all__ = [
    "Audit",
    "Disclosure",
    "Estimate",
    "Evidence",
    "Figure",
    "Finding",
    "Identifier",
    "Instant",
    "Length",
    "Name",
    "Private",
    "Severity",
    "Share",
    "Text",
    "Value",
    "Verdict",
    "WaiverUse",
    "apply_waivers",
    "merge_signs",
    "sentences",
]
