"""What a write-up needs beyond the findings."""

from dataclasses import dataclass

from knowable.findings.finding import Evidence
from knowable.findings.values import Text
from knowable.study import ColumnSpec


@dataclass(frozen=True)
class Feature:
    name: str
    declared: ColumnSpec | None
    derivation: Text | None
    rows: Evidence | None


@dataclass(frozen=True)
class Input:
    name: str
    fingerprint: str


@dataclass(frozen=True)
class Details:
    features: tuple[Feature, ...]
    inputs: tuple[Input, ...]
    sides: tuple[Text, ...]
    left_out: bool
    """Whether the pictures, dated rows and fingerprints were spared, which read the data again."""
    undeclared: tuple[tuple[str, str], ...] = ()
    """Roles that the study leaves open, such as `split`, each with the feature that seems to have it."""
