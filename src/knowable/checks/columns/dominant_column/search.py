"""Finds columns that are worth more than all the rest together.

A group of columns is set aside for any of three reasons:

- `_far_better`: each of them alone has far more skill than a model of all the rest.
- `_is_noisy_copy`: they lead by less, but each behaves as the target plus independent noise.
- `_suspect_by_name`: their names suggest a leak, and much of the model's skill goes with them.

Every list of features here has the strongest first. The thresholds are judgements, since an honest
cause can dominate too: looser ones flag more such causes, and stricter ones miss weaker leaks.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from knowable.stats.cross_validation import CrossValidator, Fit, others
from knowable.stats.targets import Regression
from knowable.stats.variables import Floats, Variable
from knowable.tables.column_names import Hint

# A column with less skill alone does not dominate, however weak the others are.
_LEAST_SKILL = 0.3
# The lead in skill over all the rest together that counts as far better: a quarter of the scale.
_MARGIN = 0.25
# A column with this skill all but gives the target, which few honest ones do.
_NEARLY_EXACT = 0.92
# Near a skill of 1 there is no room for the margin. There it is enough to have at most this share
# of the others' error.
_ERROR_RATIO = 0.25
# Against fewer other columns than this, one honest column is often the best by far.
_FEWEST_OTHERS = 5
# Up to this many columns count as few: as a group they are no family of honest proxies, and as
# the rest they make a poor model to hold a column against.
_FEW_COLUMNS = 3
# Each size of group may cost a model, and more strong columns than this suggest an easy task.
_LARGEST_GROUP = 12

# The test for a noisy copy is only for a strong column, since a weak one is mostly noise anyway.
_COPY_LEAST_SKILL = 0.4
# It must also lead the next best by this much, which spares honest columns of similar strength.
_COPY_MARGIN = 0.1
# If the others have less skill than this, they may be mere noise, to which no column is tied.
_COPY_LEAST_REST_SKILL = 0.2
# The others count as unrelated to a column's noise if they explain less than this share of it.
_COPY_MOST_EXPLAINED = 0.01
# On fewer rows a model would miss so weak a relation, and honest columns would pass for copies.
_COPY_FEWEST_ROWS = 300

# With a suspicious name, it is enough that this share of the model's skill goes with the column.
_NAMED_LOSS_SHARE = 1 / 3
# The loss must also be this much skill outright, since a third of next to nothing is no sign.
_NAMED_LEAST_LOSS = 0.06
# Where the others make up for it, a column with a very suspicious name needs this skill alone.
_NAMED_LEAST_SKILL = 0.6


@dataclass(frozen=True)
class Dominant:
    variable: Variable
    companions: Sequence[Variable]
    """The columns that were set aside along with it."""
    rest: Fit
    """A model of the columns that were left."""


def find_dominant(
    validator: CrossValidator,
    leaks: Collection[Variable],
    hints: Mapping[Variable, Hint],
    target_lags: Collection[Variable],
) -> list[Dominant]:
    """`leaks` are left out of the rest, so that one leak cannot vouch for another.

    `target_lags` are fair however strong they are. They can be set aside, but are never reported.
    """
    rest = others(validator.features, leaks)
    dominant = [
        Dominant(feature, (), validator.together(rest))
        for feature in validator.features
        if feature in leaks and _outweighs(validator, [feature], rest)
    ]
    while group := _top_group(validator, rest) or _suspect_by_name(validator, rest, hints):
        rest = others(rest, group)
        fit = validator.together(rest)
        dominant += [Dominant(variable, others(group, [variable]), fit) for variable in group]
    return [column for column in dominant if column.variable not in target_lags]


def _top_group(validator: CrossValidator, features: Sequence[Variable]) -> Sequence[Variable]:
    """The fewest of the strongest features that outweigh the others, if any do."""
    for size in range(1, min(len(features), _LARGEST_GROUP + 1)):
        if _outweighs(validator, features[:size], features[size:]):
            return features[:size]
    return ()


def _outweighs(
    validator: CrossValidator, group: Sequence[Variable], rest: Sequence[Variable]
) -> bool:
    """Whether even the weakest of `group` is far ahead of `rest`, or all are noisy copies."""
    weakest = validator.alone(group[-1])
    if not rest or weakest.skill < _LEAST_SKILL:
        return False
    runner_up = validator.alone(rest[0])
    # A quantity often has several honest proxies, such as the weight, length and width of a stone.
    may_be_proxies = len(group) > _FEW_COLUMNS and not validator.target.has_classes
    lead_is_usual = may_be_proxies or len(rest) < _FEWEST_OTHERS
    lead_counts = not lead_is_usual or weakest.skill >= _NEARLY_EXACT
    # The runner-up is tried first, because that needs no new model.
    if lead_counts and _far_better(weakest, runner_up):
        together = validator.together(rest)
        if _far_better(weakest, together) and validator.surely_better(weakest, together):
            return True
    if len(rest) < _FEW_COLUMNS or len(validator.sample) < _COPY_FEWEST_ROWS:
        return False
    needed = max(_COPY_LEAST_SKILL, runner_up.skill + _COPY_MARGIN)
    # A column that comes within the margin of being nearly exact needs no lead.
    ahead = weakest.skill >= min(needed, _NEARLY_EXACT - _COPY_MARGIN)
    return ahead and all(_is_noisy_copy(validator, variable, rest) for variable in group)


def _far_better(fit: Fit, other: Fit) -> bool:
    far_closer = fit.skill >= _NEARLY_EXACT and 1 - fit.skill <= _ERROR_RATIO * (1 - other.skill)
    return far_closer or fit.skill - other.skill >= _MARGIN


def _is_noisy_copy(validator: CrossValidator, variable: Variable, rest: Sequence[Variable]) -> bool:
    """Whether the column is the target plus noise that has nothing to do with the other columns.

    An honest column is tied to the others even once the target is known: a measurement shares
    their causes, and where one cause falls short the others must have made up for it.
    """
    if validator.together(rest).skill < _COPY_LEAST_REST_SKILL:
        return False
    target, estimates = validator.target, validator.alone(variable).estimates
    # Where each class has an estimate, the one for the row's true class is taken.
    true_class = target.y.astype(int) if estimates.shape[1] > 1 else 0
    predicted = estimates[np.arange(len(estimates)), true_class]
    label = replace(target.variable, kind="number", values=target.y)

    def regression(values: Floats, *features: Variable) -> CrossValidator:
        sample = replace(validator.sample, features=features, target=Regression(values, label))
        return CrossValidator(sample)

    # The noise is the part of the column's prediction that the label does not account for.
    noise = predicted - regression(predicted, label).alone(label).estimates[:, 0]
    of_noise = regression(noise, label, *rest)
    explained = of_noise.without(()).skill - max(of_noise.alone(label).skill, 0)
    return explained < _COPY_MOST_EXPLAINED


def _suspect_by_name(
    validator: CrossValidator, features: Sequence[Variable], hints: Mapping[Variable, Hint]
) -> list[Variable]:
    """Columns whose names suggest a leak, and on which much of the score rests."""
    if len(features) <= _FEW_COLUMNS:
        return []
    skills = {feature: validator.alone(feature).skill for feature in features[:_LARGEST_GROUP]}
    # A column with under half the skill of the best one is not what the score rests on.
    strong = [feature for feature in skills if skills[feature] >= skills[features[0]] / 2]
    hinted = [feature for feature in strong if feature in hints]
    named = [feature for feature in hinted if skills[feature] >= hints[feature].least_skill]
    # If most columns have such names, that is how this table names things.
    if not named or len(named) > len(features) / 2:
        return []
    whole, rest = validator.together(features), validator.together(others(features, named))
    least_loss = max(_NAMED_LEAST_LOSS, _NAMED_LOSS_SHARE * whole.skill)
    if whole.skill - rest.skill >= least_loss and validator.surely_better(whole, rest):
        return named
    # The others can make up for these. One is still a suspect if alone it nearly matches them all.
    needed = max(_NAMED_LEAST_SKILL, 0.9 * rest.skill)
    return [feature for feature in named if hints[feature].strong and skills[feature] >= needed]
