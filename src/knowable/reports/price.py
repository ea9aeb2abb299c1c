"""The price of the leaks, for each output."""

from collections.abc import Iterator
from dataclasses import asdict
from statistics import stdev
from typing import Any

from knowable.findings import Disclosure, Estimate, Evidence, Figure, Name, Text, Value
from knowable.findings.scores import Cost, Price, Step

_LAST_VALUE_WINS = Text("Repeating the last known value does better than the repaired model.")


def price_table(price: Price, *, baselines: bool = True) -> Evidence:
    rows: list[list[Value]] = [
        [step.says, step.estimate, step.difference] for step in shown_steps(price)
    ]
    rows += [
        [Text("At {name}", name=Name(m.name)), m.estimate, m.difference] for m in price.moments
    ]
    plain_models = {
        "Baseline: trees, on the repaired study": price.trees,
        "Baseline: linear, on the repaired study": price.linear,
        "Baseline: the last known value": price.last_value,
        "Baseline: guessing": price.trivial,
    }
    if baselines:
        rows += [[name, estimate, None] for name, estimate in plain_models.items() if estimate]
    heading = price.label if price.reported.low is None else f"{price.label} (95% interval)"
    title = f"From the reported score to the {final_word(price)} one, with {whose_model(price)}"
    return Evidence(title, ["step", heading, "change"], rows)


def shown_steps(price: Price) -> list[Step]:
    steps = [*price.steps, price.confirmed] if price.has_suspects else price.steps
    return [step for step in steps if not step.changes_nothing]


def price_tables(price: Price, *, in_full: bool = True) -> Iterator[Evidence]:
    """Unless they are `in_full`, they lack the baselines, and the costs that the findings give."""
    if in_full or len(shown_steps(price)) > 1 or price.moments:
        yield price_table(price, baselines=in_full)
    if price.external:
        yield _external_table(price)
    costs = [cost for cost in price.costs if not cost.is_nothing]
    # The steps already give the cost of a single leak.
    if in_full and len(costs) > 1:
        rows: list[list[Value]] = [[_leak(cost), cost.estimate] for cost in costs]
        title = "What each leak is worth, once the others are repaired"
        yield Evidence(title, ["leak", f"flatters {price.label} by (95% interval)"], rows)


def _external_table(price: Price) -> Evidence:
    headings = ["set", f"reported {price.label}", final_word(price), "if confirmed"]
    rows: list[list[Value]] = [
        [Name(one.name), one.reported, one.repaired or "no training row is left", one.if_confirmed]
        for one in price.external
    ]
    shown = len(headings) if price.has_suspects else -1
    return Evidence("On each external set", headings[:shown], [row[:shown] for row in rows])


def _leak(cost: Cost) -> Text:
    return cost.says if cost.proven else Text("Suspect: {leak}", leak=cost.says)


def cost_in_words(cost: Cost) -> Text:
    """The line under a finding."""
    subject = "It" if cost.proven else "If it is a leak, it"
    if len(cost.subjects) > 1:
        subject = "Together with {n:other finding}, " + subject[0].lower() + subject[1:]
    says = "flatters the {label} by {by}."
    if cost.is_nothing:
        says = "does not change the {label}."
    elif (cost.estimate.value or 0) < 0:
        says = "does not flatter the {label} here: it is worth {by}."
    elif (cost.estimate.low or 0) < 0 < (cost.estimate.high or 0):
        says = "flatters the {label} by {by}, which may be chance."
    return Text(f"{subject} {says}", n=len(cost.subjects) - 1, label=cost.label, by=cost.estimate)


def whose_model(price: Price) -> str:
    return f"your {price.model}" if price.users_model else f"knowable's {price.model}"


def final_word(price: Price) -> str:
    """What the last step may be called."""
    return "repaired" if price.remaining else "honest"


def price_headline(price: Price) -> Text:
    says = "With {model}: reported {label} {reported}; {word} {repaired}"
    if price.has_suspects:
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
    if _beats(price, price.last_value):
        yield _LAST_VALUE_WINS
    control = price.control
    # Shuffled labels can leave too few cases for a score.
    if control and control.chance is not None:
        says = (
            "With labels shuffled between entities there is nothing true to learn, and chance is {chance}. "
            "The reported split then scores {reported}, and the repaired one {repaired}."
        )
        if control.memorises:
            says += " So under the reported split, the model scores by recognising entities that it has seen."
        yield Text(
            says,
            chance=Figure(control.chance),
            reported=control.reported,
            repaired=control.repaired,
        )
    yield from (moment.says for moment in price.moments)
    yield from price.notes


def price_cautions(price: Price, *, has_room: bool) -> Iterator[Text]:
    """The few remarks that a short report keeps."""
    low, high = price.reported.low, price.reported.high
    if len(shown_steps(price)) == 1 and low is not None and high is not None:
        yield Text("Its 95% interval is {low} to {high}.", low=Figure(low, 3), high=Figure(high, 3))
    if _beats(price, price.last_value):
        yield _LAST_VALUE_WINS
    if price.control and price.control.memorises:
        yield Text(
            "Under the reported split, the model scores by recognising entities that it has seen."
        )
    if has_room:
        yield from price.notes


def _beats(price: Price, baseline: Estimate | None) -> bool:
    repaired = price.repaired.value
    if not baseline or baseline.value is None or repaired is None:
        return False
    return baseline.value > repaired if price.higher_is_better else baseline.value < repaired


def price_document(price: Price, view: Disclosure) -> dict[str, Any]:
    def step(one: Step) -> dict[str, Any]:
        return {
            "name": one.name,
            "description": view.words(one.says),
            **asdict(one.estimate),
            "difference": one.difference and asdict(one.difference),
            "dropped": list(one.dropped),
            "rebuilt": list(one.rebuilt),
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
        "costs": [cost_document(cost, view) for cost in price.costs],
        "moments": {moment.name: step(moment) for moment in price.moments},
        "external": list(map(asdict, price.external)),
        "baselines": {
            "trivial": price.trivial and asdict(price.trivial),
            "linear": price.linear and asdict(price.linear),
            "trees": price.trees and asdict(price.trees),
            "last_value": price.last_value and asdict(price.last_value),
        },
        "negative_control": price.control and asdict(price.control),
        "notes": list(map(view.words, (price_headline(price), *price_remarks(price)))),
    }


def cost_document(cost: Cost, view: Disclosure) -> dict[str, Any]:
    return {
        "description": view.words(cost.says),
        **asdict(cost.estimate),
        "proven": cost.proven,
        "checks": list(dict.fromkeys(check for check, _, _ in cost.subjects)),
        "findings": len(cost.subjects),
    }


def _spread(step: Step) -> float | None:
    return stdev(step.folds) if len(step.folds) > 1 else None
