"""Finds columns that are worth more than all the rest together, and what else speaks against them.

A group of columns is set aside for any of three reasons:

- `_far_better`: each of them alone has far more skill than a model of all the rest.
- `_is_noisy_copy`: they lead by less, but each behaves as the target plus independent noise.
- `_suspect_by_name`: their names suggest a leak, and they show the skill that such a name calls for.

An honest cause can be far better than the rest too. So a column of the first kind is a suspect only
if `_second_sign` finds one, and is otherwise a question.

Every list of features here has the strongest first. The thresholds are judgements: looser ones flag
more honest causes, and stricter ones miss weaker leaks.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from knowable.findings import Text
from knowable.stats.association import rank_correlation
from knowable.stats.cross_validation import CrossValidator, Fit, others
from knowable.stats.variables import Variable
from knowable.tables.column_names import Hint, share_a_heading
from knowable.tables.vocabulary import Strength
from knowable.tables.waves import is_earlier_value

from .likeness import is_curved, is_tied_like_a_cause, likeness, noise_explained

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
# Beside a column that is far better, this much skill in the others is enough to judge it by.
_AHEAD_LEAST_REST_SKILL = 0.08
# They may then explain this many times their own skill of its noise. For an independent cause that
# dominates, the ratio is about a half or more.
_AHEAD_MOST_EXPLAINED = 0.25
# Columns with this rank correlation are one column in two forms.
_SAME_COLUMN = 0.995

# The skill that a column must show alone before its name counts. Totals are often of the past alone,
# and statuses and counts are usually honest.
_LEAST_SKILL_BY_NAME = {
    Strength.TELLING: 0.01,
    Strength.STRONG: 0.06,
    Strength.MODERATE: 0.25,
    Strength.WEAK: 0.6,
}
# With a suspicious name, it is enough that this share of the model's skill goes with the column. Half
# of it is, if the name plainly places the column after the moment.
_NAMED_LOSS_SHARE = 1 / 3
# The loss must also be this much skill outright, since a third of next to nothing is no sign.
_NAMED_LEAST_LOSS = 0.06
# Where the others make up for it, a column with a very suspicious name needs this skill alone.
_NAMED_LEAST_SKILL = 0.6

_NOISY_COPY = Text("It behaves as the target plus noise that the other columns do not share.")


@dataclass(frozen=True)
class Dominant:
    variable: Variable
    companions: Sequence[Variable]
    """The columns that were set aside along with it."""
    rest: Fit
    """A model of the columns that were left."""
    sign: Text | None
    """What else speaks against it."""
    is_suspect: bool
    """If not, it is only a question."""


@dataclass(frozen=True)
class Names:
    """What the features' names say."""

    hints: Mapping[Variable, Hint]
    earlier: Collection[Variable]
    """Those that are named as from the past, or as set in advance."""


def find_dominant(
    validator: CrossValidator,
    leaks: Collection[Variable],
    names: Names,
    fair: Collection[Variable],
) -> list[Dominant]:
    """`leaks` are left out of the rest, so that one leak cannot vouch for another.

    Those that are `fair`, such as the target's lags, can be set aside, but are never reported.
    """
    rest = others(validator.features, leaks)
    dominant = [
        Dominant(feature, (), validator.together(rest), _by_name(feature, names), True)
        for feature in validator.features
        if feature in leaks and _outweighs(validator, [feature], rest)
    ]
    while group := _top_group(validator, rest) or _suspect_by_name(validator, rest, names.hints):
        is_ahead = _outweighs(validator, group, others(rest, group))
        rest = others(rest, group)
        kin = [] if is_ahead else _same_form(validator, rest, group, names.hints)
        fit = validator.together(others(rest, kin))
        for variable in others(group, fair):
            companions, sign = others(group, [variable]), _by_name(variable, names)
            if is_ahead:
                sign = _second_sign(validator, variable, companions, rest, names)
            dominant.append(Dominant(variable, [*companions, *kin], fit, sign, sign is not None))
    return [column for column in dominant if column.variable not in fair]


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
    own, theirs = validator.alone(variable).skill, validator.together(rest).skill
    if theirs < _COPY_LEAST_REST_SKILL:
        return False
    # Each trait of a species is its class plus noise. What tells those from a leak is that together
    # they do far better than any one.
    is_one_trait = theirs - own >= 2 * _COPY_MARGIN and own < _NEARLY_EXACT - _COPY_MARGIN
    if validator.target.has_classes and is_one_trait:
        return False
    return noise_explained(validator, variable, rest) < _COPY_MOST_EXPLAINED


def _second_sign(
    validator: CrossValidator,
    variable: Variable,
    companions: Sequence[Variable],
    rest: Sequence[Variable],
    names: Names,
) -> Text | None:
    """What speaks against a column that outweighs the rest, other than its strength."""
    target = validator.target
    strength = names.hints[variable].strength if variable in names.hints else Strength.WEAK
    if strength >= Strength.STRONG:
        return _by_name(variable, names)
    if strength is Strength.MODERATE and not _is_a_separate_cause(validator, variable, rest):
        return _by_name(variable, names)
    if variable in names.earlier:
        # One earlier value of the target is a baseline. Of several, some may have come on the way.
        series = [f for f in validator.features if is_earlier_value(f.name, target.variable.name)]
        if variable in series and len(series) > 1:
            return Text("It is one of a series of measures that ends in the target.")
        return None
    if _follows_the_target(validator, variable, companions, rest):
        return _NOISY_COPY
    if looks := likeness(validator, variable):
        return Text(looks)
    # A count that gives most of a quantity is usually its size, so a weak name counts only for classes.
    if not target.has_classes:
        return None
    if validator.alone(variable).skill >= _NEARLY_EXACT:
        return Text("It gives the class on nearly every row.")
    is_named = variable in names.hints and not _is_a_separate_cause(validator, variable, rest)
    if is_named and validator.alone(variable).skill >= _LEAST_SKILL_BY_NAME[Strength.WEAK]:
        return _by_name(variable, names)
    return None


def _is_a_separate_cause(
    validator: CrossValidator, variable: Variable, rest: Sequence[Variable]
) -> bool:
    """The skills of separate causes add up. To a copy, the others add far less than their own."""
    theirs = validator.together(rest).skill
    added = validator.together([variable, *rest]).skill - validator.alone(variable).skill
    return added > max(theirs, _AHEAD_LEAST_REST_SKILL) / 2


def _follows_the_target(
    validator: CrossValidator,
    variable: Variable,
    companions: Sequence[Variable],
    rest: Sequence[Variable],
) -> bool:
    """Whether it holds what the others know of the target, and is tied to them in no other way."""
    theirs = validator.together(rest).skill
    if theirs < _AHEAD_LEAST_REST_SKILL or _is_a_separate_cause(validator, variable, rest):
        return False
    if is_curved(validator, variable):
        return False
    if is_tied_like_a_cause(validator, validator.alone(variable), validator.together(rest)):
        return False
    if not validator.target.has_classes:
        # Several measures of one size share their noise. Copies have each their own.
        distinct = (c for c in companions if abs(rank_correlation(c, variable)) < _SAME_COLUMN)
        rest = [*rest, *distinct]
    return noise_explained(validator, variable, rest) < _AHEAD_MOST_EXPLAINED * theirs


def _by_name(variable: Variable, names: Names) -> Text | None:
    hint = names.hints.get(variable)
    return Text("Its name suggests {what}.", what=hint.suggests) if hint else None


def _same_form(
    validator: CrossValidator,
    features: Sequence[Variable],
    named: Sequence[Variable],
    hints: Mapping[Variable, Hint],
) -> list[Variable]:
    """The other items of a form that is named as late. Left in a model, they would make up for it."""
    names = [feature.name for feature in validator.sample.features]
    late = [feature.name for feature in named if feature in hints and hints[feature].says_late]
    return [f for f in features if any(share_a_heading(f.name, name, names) for name in late)]


def _suspect_by_name(
    validator: CrossValidator, features: Sequence[Variable], hints: Mapping[Variable, Hint]
) -> list[Variable]:
    """Columns whose names suggest a leak, and on which enough of the score rests for such a name."""
    hinted = [
        feature
        for feature in features
        if feature in hints
        and validator.alone(feature).skill >= _LEAST_SKILL_BY_NAME[hints[feature].strength]
    ]
    telling = [feature for feature in hinted if hints[feature].strength is Strength.TELLING]
    if sure := [feature for feature in telling if validator.predicts(feature)]:
        return sure
    if len(features) <= _FEW_COLUMNS:
        return []
    skills = {feature: validator.alone(feature).skill for feature in features[:_LARGEST_GROUP]}
    # A column with under half the skill of the best one is not what the score rests on.
    named = [feature for feature in hinted if skills.get(feature, 0) >= skills[features[0]] / 2]
    # If most columns have such names, that is how this table names things.
    if not named or len(named) > len(features) / 2:
        return []
    kin = _same_form(validator, features, named, hints)
    whole, rest = validator.together(features), validator.together(others(features, named, kin))
    least_loss = max(_NAMED_LEAST_LOSS, _NAMED_LOSS_SHARE * whole.skill)
    if all(hints[feature].says_late for feature in named):
        least_loss /= 2
    if whole.skill - rest.skill >= least_loss and validator.surely_better(whole, rest):
        return named
    # The others can make up for these. One is still a suspect if alone it nearly matches them all.
    needed = max(_NAMED_LEAST_SKILL, 0.9 * rest.skill)
    matching = [feature for feature in named if hints[feature].strong and skills[feature] >= needed]
    # So is the strongest of all columns, if its name plainly places it after the moment.
    best = features[0]
    is_late = best in named and hints[best].says_late and skills[best] >= _LEAST_SKILL
    return matching or ([best] if is_late else [])
