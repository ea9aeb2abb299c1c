"""Measured scores: of predictions made elsewhere, and of a study refitted step by step."""

from dataclasses import dataclass

from knowable.findings.values import Text
from knowable.stats.estimates import Estimate, MetricScore

METHOD = (
    "95% intervals from a delete-one-entity jackknife, with a t quantile for the effective "
    "number of entities, on the logit or log scale."
)


@dataclass(frozen=True)
class LeadTime:
    """How long before each outcome its first alert came, in microseconds."""

    outcomes: int
    alerted: int
    too_late: int
    low: int | None
    median: int | None
    high: int | None


@dataclass(frozen=True, repr=False)
class Scoring:
    prediction: str | None
    against: str | None
    rows: int | None
    """None for a count that the All of Us rule hides."""
    entities: int | None
    repeats: bool
    """Whether some entity has several rows."""
    clustered: bool
    method: str
    metrics: tuple[MetricScore, ...]
    lead_time: LeadTime | None
    notes: tuple[Text, ...]


def is_no_change(difference: Estimate, score: float | None) -> bool:
    # A smaller share of the score is the noise of a solver, and far below what is printed.
    return difference.value is not None and abs(difference.value) <= 1e-4 * abs(score or 0)


@dataclass(frozen=True)
class Step:
    """One refit on the way from the reported score to the repaired one."""

    name: str
    says: Text
    estimate: Estimate
    difference: Estimate | None
    """From the step before."""
    dropped: tuple[str, ...]
    folds: tuple[float, ...]
    rebuilt: tuple[str, ...] = ()
    """The features that got new values: as they stood, or fitted on the training rows."""

    @property
    def changes_nothing(self) -> bool:
        return self.difference is not None and is_no_change(self.difference, self.estimate.value)


@dataclass(frozen=True)
class Cost:
    """How much better the score looks with one leak than without it, once all others are repaired."""

    says: Text
    """The leak, in a few words."""
    estimate: Estimate
    """Positive if the leak flatters the score, whichever way the metric runs."""
    label: str
    """The metric."""
    subjects: tuple[tuple[str, str | None, tuple[str, ...]], ...]
    """The `subject` of each finding that shares it."""
    proven: bool
    """Otherwise the leak is only suspected."""
    is_nothing: bool


@dataclass(frozen=True)
class Control:
    """The score with labels shuffled between entities, where there is nothing true to learn."""

    reported: Estimate
    repaired: Estimate
    chance: float | None
    memorises: bool


@dataclass(frozen=True)
class ExternalScore:
    """The score on one external test set."""

    name: str
    reported: Estimate
    repaired: Estimate | None
    """None if no training row is left for it."""
    if_confirmed: Estimate | None


@dataclass(frozen=True)
class Price:
    """The score as reported, and after each repair."""

    metric: str
    label: str
    higher_is_better: bool
    model: str
    users_model: bool
    """Whether the model is the user's estimator, and not our default."""
    method: str
    rows: int | None
    steps: tuple[Step, ...]
    """As reported, with the leaking columns repaired, and with the claim's split."""
    confirmed: Step
    """The repaired study without the suspects too."""
    trivial: Estimate | None
    linear: Estimate | None
    """The baselines. Watched code is priced with its own model alone, and has neither."""
    control: Control | None
    notes: tuple[Text, ...]
    remaining: tuple[str, ...]
    """The checks whose violations, suspects or unchecked rows are still in the repaired study."""
    moments: tuple[Step, ...] = ()
    """The repaired study at each named moment, earliest first."""
    costs: tuple[Cost, ...] = ()
    """What each leak is worth on its own. Proven ones come first, and then the largest."""
    trees: Estimate | None = None
    """The other half of the default model, beside `linear`."""
    last_value: Estimate | None = None
    """The score of predicting each entity's last known label, where there is a time."""
    external: tuple[ExternalScore, ...] = ()
    """The score on each external set, beside the one that the steps follow."""

    @property
    def reported(self) -> Estimate:
        """The score of the study as it stands."""
        return self.steps[0].estimate

    @property
    def repaired(self) -> Estimate:
        """The score after the repairs that could be made."""
        return self.steps[-1].estimate

    @property
    def honest(self) -> Estimate | None:
        """The repaired score, if nothing remains in it."""
        return None if self.remaining else self.repaired

    @property
    def has_suspects(self) -> bool:
        """Whether `if_confirmed` is the score of another study than `repaired`."""
        return any(not cost.proven for cost in self.costs)

    @property
    def if_confirmed(self) -> Estimate:
        """The repaired score without the suspect columns too."""
        return self.confirmed.estimate
