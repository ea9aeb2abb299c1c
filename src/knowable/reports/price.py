"""The price of the leaks, for each output."""

from collections.abc import Iterator
from dataclasses import asdict
from math import inf
from statistics import stdev
from typing import Any

from knowable.findings import Disclosure, Evidence, Figure, Name, Text, Value
from knowable.findings.scores import Price, Step


def price_table(price: Price) -> Evidence:
    rows: list[list[Value]] = [
        [step.says, step.estimate, step.difference] for step in shown_steps(price)
    ]
    rows += [
        [Text("At {name}", name=Name(m.name)), m.estimate, m.difference] for m in price.moments
    ]
    rows += [
        ["Linear baseline, on the honest study", price.linear, None],
        ["Trivial baseline", price.trivial, None],
    ]
    title = f"From the reported score to the honest one, with {price.model}"
    return Evidence(title, ["step", f"{price.label} (95% interval)", "change"], rows)


def shown_steps(price: Price) -> list[Step]:
    return [*price.steps, price.confirmed] if price.confirmed.dropped else list(price.steps)


def price_headline(price: Price) -> Text:
    says = (
        "Reported {label} {reported}; honest {honest}" + ", with faults still in it" * price.partial
    )
    return Text(
        says + ("; {confirmed} if the suspects are confirmed." if price.confirmed.dropped else "."),
        label=price.label,
        reported=Figure(price.reported.value or 0, 3),
        honest=Figure(price.honest.value or 0, 3),
        confirmed=Figure(price.if_confirmed.value or 0, 3),
    )


def price_remarks(price: Price) -> Iterator[Text]:
    reported, honest = _spread(price.steps[0]), _spread(price.steps[-1])
    if honest is not None:
        before = "" if reported is None else "{reported} as reported, and "
        says = f"The standard deviation between folds is {before}{{honest}} in the honest study."
        yield Text(says, reported=Figure(reported or 0, 3), honest=Figure(honest, 3))
    if price.higher_is_better and (price.linear.low or -inf) > (price.honest.value or 0):
        yield Text(
            "The linear baseline does better here. Read the changes between steps, not the level."
        )
    if control := price.control:
        says = (
            "With labels shuffled between entities there is nothing true to learn, and chance is {chance}. "
            "The reported split then scores {reported}, and the honest one {honest}."
        )
        if control.memorises:
            says += " So under the reported split, the model scores by recognising entities that it has seen."
        yield Text(
            says,
            chance=Figure(control.chance or 0),
            reported=control.reported,
            honest=control.honest,
        )
    yield from (moment.says for moment in price.moments)
    yield from price.notes


def price_document(price: Price, view: Disclosure) -> dict[str, Any]:
    def step(one: Step) -> dict[str, Any]:
        return {
            "name": one.name,
            "description": view.words(one.says),
            **asdict(one.estimate),
            "difference": one.difference and asdict(one.difference),
            "dropped": list(one.dropped),
            "folds": list(one.folds),
            "fold_sd": _spread(one),
        }

    return {
        "metric": price.metric,
        "model": price.model,
        "method": price.method,
        "rows": price.rows,
        "reported": asdict(price.reported),
        "honest": asdict(price.honest),
        "if_confirmed": step(price.confirmed),
        "steps": list(map(step, price.steps)),
        "moments": {moment.name: step(moment) for moment in price.moments},
        "baselines": {"trivial": asdict(price.trivial), "linear": asdict(price.linear)},
        "negative_control": price.control and asdict(price.control),
        "notes": list(map(view.words, (price_headline(price), *price_remarks(price)))),
    }


def _spread(step: Step) -> float | None:
    return stdev(step.folds) if len(step.folds) > 1 else None
