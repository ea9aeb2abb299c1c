"""What a write-up needs beyond the findings."""

from dataclasses import dataclass

from knowable.findings.finding import Evidence
from knowable.findings.values import Text


@dataclass(frozen=True)
class Feature:
    name: str
    bin: str
    why: str | None
    stands_for: str | None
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
