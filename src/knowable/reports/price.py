"""The price of the leaks, for each output."""

from collections.abc import Iterator
from dataclasses import asdict
from math import inf
from statistics import stdev
from typing import Any

from knowable.findings import Disclosure, Estimate, Evidence, Figure, Name, Text, Value
from knowable.findings.scores import Price, Step


def price_table(price: Price) -> Evidence:
    rows: list[list[Value]] = [
        [step.says, step.estimate, step.difference] for step in shown_steps(price)
    ]
    rows += [
        [Text("At {name}", name=Name(m.name)), m.estimate, m.difference] for m in price.moments
    ]
    if price.linear and price.trivial:
        rows += [
            ["Linear baseline, on the repaired study", price.linear, None],
            ["Trivial baseline", price.trivial, None],
        ]
    heading = price.label if price.reported.low is None else f"{price.label} (95% interval)"
    title = f"From the reported score to the {final_word(price)} one, with {whose_model(price)}"
    return Evidence(title, ["step", heading, "change"], rows)


def shown_steps(price: Price) -> list[Step]:
    return [*price.steps, price.confirmed] if price.confirmed.dropped else list(price.steps)


def whose_model(price: Price) -> str:
    return f"your {price.model}" if price.users_model else f"knowable's {price.model}"


def final_word(price: Price) -> str:
    """What the last step may be called."""
    return "repaired" if price.remaining else "honest"


def price_headline(price: Price) -> Text:
    says = "With {model}: reported {label} {reported}; {word} {repaired}"
    if price.confirmed.dropped:
        says += "; {confirmed} if the suspects are confirmed"
    says += ". Still in the repaired score: {remaining}." if price.remaining else "."
    return Text(
        says,
        model=whose_model(price),
        label=price.label,
        word=final_word(price),
        reported=_figure(price.reported),
        repaired=_figure(price.repaired),
        confirmed=_figure(price.if_confirmed),
        remaining=", ".join(price.remaining),
    )


def _figure(estimate: Estimate) -> Value:
    return "undefined" if estimate.value is None else Figure(estimate.value, 3)


def price_remarks(price: Price) -> Iterator[Text]:
    reported, repaired = _spread(price.steps[0]), _spread(price.steps[-1])
    if repaired is not None:
        before = "" if reported is None else "{reported} as reported, and "
        says = (
            f"The standard deviation between folds is {before}{{repaired}} in the repaired study."
        )
        yield Text(says, reported=Figure(reported or 0, 3), repaired=Figure(repaired, 3))
    linear = price.linear.low if price.linear else None
    if price.higher_is_better and (linear or -inf) > (price.repaired.value or 0):
        yield Text(
            "The linear baseline does better here. Read the changes between steps, not the level."
        )
    if control := price.control:
        says = (
            "With labels shuffled between entities there is nothing true to learn, and chance is {chance}. "
            "The reported split then scores {reported}, and the repaired one {repaired}."
        )
        if control.memorises:
            says += " So under the reported split, the model scores by recognising entities that it has seen."
        yield Text(
            says,
            chance=Figure(control.chance or 0),
            reported=control.reported,
            repaired=control.repaired,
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
        "whose_model": "yours" if price.users_model else "knowable's",
        "method": price.method,
        "rows": price.rows,
        "reported": asdict(price.reported),
        "repaired": asdict(price.repaired),
        "remaining": list(price.remaining),
        "honest": price.honest and asdict(price.honest),
        "if_confirmed": step(price.confirmed),
        "steps": list(map(step, price.steps)),
        "moments": {moment.name: step(moment) for moment in price.moments},
        "baselines": {
            "trivial": price.trivial and asdict(price.trivial),
            "linear": price.linear and asdict(price.linear),
        },
        "negative_control": price.control and asdict(price.control),
        "notes": list(map(view.words, (price_headline(price), *price_remarks(price)))),
    }


def _spread(step: Step) -> float | None:
    return stdev(step.folds) if len(step.folds) > 1 else None
