"""The repaired study's score at each named moment, with what was not known yet left empty."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from knowable.findings import Changes, Name, Text
from knowable.findings.scores import Step
from knowable.progress import announce
from knowable.stats.variables import Variable
from knowable.tables.column_availability import named_moments
from knowable.tables.samples import as_it_stood

from .refits import Refits, as_step


def at_each_moment(refits: Refits) -> Iterator[Step]:
    before = None
    had: dict[str, int] = {}
    for name, offset in named_moments(refits.repairs.data).items():
        announce(f"Refitting at {name}")
        samples = []
        for sample in refits.samples(refits.proven):
            stood = _features_at(refits, sample.features, offset)
            known = tuple(then for then in stood.values() if not then.missing.all())
            samples.append(replace(sample, features=known))
        fit = refits.refit(samples, refits.folds(refits.proven))
        filled = {feature.name: int(np.sum(~then.missing)) for feature, then in stood.items()}
        gained: list[Text] = []
        for feature, then in stood.items():
            if filled[feature.name] > had.get(feature.name, 0):
                grows = np.any(then.values[~then.missing] != feature.values[~then.missing])
                gained.append(Text("{name} so far" if grows else "{name}", name=Name(feature.name)))
        says = "At {name} the model " + ("gains {gained}." if had else "has {gained}.")
        described = Text(says, name=Name(name), gained=tuple(gained) or "nothing")
        unknown = (f.name for f in refits.sample.features if not filled.get(f.name))
        yield as_step(name, described, fit, before, Changes(dropped=dict.fromkeys(unknown)))
        before, had = fit, filled


def _features_at(
    refits: Refits, repaired: tuple[Variable, ...], offset: int
) -> dict[Variable, Variable]:
    """Each feature of the repaired study, with what it was at the moment."""
    data, sample = refits.repairs.data, refits.sample
    given = {feature.name: feature for feature in sample.features}
    stood = {}
    for feature in repaired:
        original = given[feature.name]
        spec = data.examples.bins.get(original.column)
        # The repair took it as it stood at the last moment, and only the original has the earlier ones.
        if spec and spec.accumulates and not spec.from_:
            stood[original] = as_it_stood(data, sample, original, offset)
        else:
            stood[feature] = as_it_stood(refits.repairs.edited, sample, feature, offset)
    return stood
