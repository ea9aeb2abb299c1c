"""A small random hospital, random recipes over it, and their values in plain Python."""

import math
import random
import statistics
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import partial

import pyarrow as pa

DAY = timedelta(days=1)
START = datetime(2019, 12, 10)
NO_END = 999
"""The `days_late` that stands for the whole history."""
# `_` and `%` mean something to LIKE, and `.` to a regular expression.
CODES = ["I50", "I50.1", "I5091", "I51", "E11.9", "E1109", "E_1", "A%", "O'Neil", None]
PARENTS = {11: [10], 12: [10], 13: [11, 20], 14: [13], 21: [20]}
CONCEPTS = [10, 20, 30, *PARENTS, None]
CONDITIONS = [
    {},
    {},
    {"code": {"starts_with": "I50"}},
    {"code": {"starts_with": ["E11.", "E_", "A%", "O'"]}},
    {"code": {"starts_with": "I5", "among": "E1109", "excluding": {"starts_with": "I50."}}},
    {"code": {"excluding": ["I50", "I51"]}},
    {"concept": {"descendants_of": 10}},
    {"concept": {"descendants_of": [11, 20], "excluding": {"descendants_of": 13}}},
    {"concept": {"starts_with": 1, "excluding": 12}, "value": {"min": 0}},
]
OF_VALUES = {
    "sum": math.fsum,
    "mean": statistics.mean,
    "min": min,
    "max": max,
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
    "distinct": lambda values: len(set(values)),
    "median": statistics.median,
    "sd": lambda values: statistics.stdev(values) if len(values) > 1 else None,
    "sd-population": statistics.pstdev,
    "range": lambda values: max(values) - min(values),
    "change": lambda values: values[-1] - values[0],
}
TIMES_SINCE = {"time-since-first": min, "time-since-last": max}
LENGTHS = ["duration", "duration-inclusive", "overlap", "overlap-inclusive"]
AGGREGATES = [*OF_VALUES, "count", "any", "days", *TIMES_SINCE, "days-covered", *LENGTHS]
ZERO_IF_NONE = {"sum", "count", "distinct", "any", "days", "days-covered", *LENGTHS}
LIMITS = [
    {},
    {"window": "9d"},
    {"window": "30d"},
    {"since": "admitted"},
    {"since": "admitted", "until": "moved", "window": "12d"},
    {"since": {"from": "stays"}},
    {"since": {"where": {"code": "I51"}}},
    {"until": {"from": "stays"}},
    {"same": "stay"},
]


def is_date(when):
    return not isinstance(when, datetime)


def day_of(when):
    return when if is_date(when) else when.date()


def first_instant(when):
    return datetime.combine(when, time.min) if is_date(when) else when


def last_instant(when):
    return datetime.combine(when, time.max) if is_date(when) else when


def is_before(one, other):
    return last_instant(one) < first_instant(other)


def in_time(when, moment, boundary):
    if boundary == "before-day":
        return day_of(when) < day_of(moment)
    if boundary == "through-day":
        return day_of(when) <= day_of(moment)
    return is_before(when, moment) or (boundary == "through" and when == moment)


def descends(concept, ancestor):
    return concept == ancestor or any(descends(up, ancestor) for up in PARENTS.get(concept, ()))


def meets(cell, condition):
    def listed(given):
        return given if isinstance(given, list) else [given]

    if cell is None:
        return False
    if not isinstance(condition, dict):
        return cell in listed(condition)
    if "min" in condition:
        return cell >= condition["min"]
    ways = {
        "among": lambda code: cell == code,
        "starts_with": lambda code: str(cell).startswith(str(code)),
        "descendants_of": lambda code: descends(cell, code),
    }
    tests = [ways[key](code) for key in ways for code in listed(condition.get(key, []))]
    return (any(tests) or not tests) and not meets(cell, condition.get("excluding", []))


@dataclass
class Hospital:
    boundary: str
    lag: timedelta
    examples: list[dict]
    sources: dict[str, list[dict]]

    def study(self, columns, store=lambda table: table, features=None):
        """`store` puts a source of records on some engine. `features` join the examples."""
        examples = pa.Table.from_pylist(self.examples)
        for name, cells in (features or {}).items():
            examples = examples.append_column(name, pa.array(cells, pa.float64()))
        events = {
            name: {"source": store(pa.Table.from_pylist(rows)), "time": "at", "role": "history"}
            for name, rows in self.sources.items()
        }
        events["log"] |= {"end": "end", "lag": self.lag}
        events["stays"] |= {"end": "end"}
        events["people"] |= {"static": True}
        links = [{"parent": up, "child": child} for child in PARENTS for up in PARENTS[child]]
        ignored = ["admitted", "moved", "stay"]
        return {
            "examples": {"source": examples, "entity": "id", "time": "t", "ignore": ignored},
            "moment": {"boundary": self.boundary},
            "events": events,
            "hierarchy": {"source": pa.Table.from_pylist(links)},
            "columns": columns,
        }

    def column(self, recipe, **fault):
        """`days_late` reads through that day after the moment. `uncut` reads intervals to their ends."""
        return [self._value(recipe, example, **fault) for example in self.examples]

    def _own(self, source, where, example):
        return [
            record
            for record in self.sources[source]
            if record["id"] == example["id"]
            and record["at"] is not None
            and all(meets(record[column], condition) for column, condition in where.items())
        ]

    def _known(self, source, when, moment, boundary):
        if source == "log":
            moment -= self.lag
        return in_time(when, moment, boundary)

    def _since(self, recipe, example):
        mark = recipe["since"]
        if isinstance(mark, str):
            return example[mark]
        source = mark.get("from", recipe["from"])
        boundary = "through-day" if self.boundary == "through-day" else "through"
        starts = (record["at"] for record in self._own(source, mark.get("where", {}), example))
        known = [at for at in starts if self._known(source, at, example["t"], boundary)]
        return max(known, default=None)

    def _until(self, recipe, example):
        if not isinstance(mark := recipe.get("until"), dict):
            return example.get(mark)
        moment = example["t"]
        running = [
            stay
            for stay in self._own(mark["from"], {}, example)
            if not is_before(moment, stay["at"])
            and (stay["end"] is None or not is_before(stay["end"], moment))
        ]
        return max(running, key=lambda stay: stay["at"])["end"] if running else None

    def _value(self, recipe, example, days_late=None, uncut=False):
        if "sum_of" in recipe:
            return self._score(recipe, example, days_late=days_late, uncut=uncut)
        aggregate, moment = recipe["aggregate"], example["t"]
        nothing = 0 if aggregate in ZERO_IF_NONE else None

        def is_reached(when):
            if days_late is not None:
                return day_of(when) <= day_of(moment) + days_late * DAY
            return self._known(recipe["from"], when, moment, self.boundary)

        opens = [moment - int(recipe["window"][:-1]) * DAY] if "window" in recipe else []
        opens += [self._since(recipe, example)] if "since" in recipe else []
        if None in opens:
            return nothing
        until, same, value = self._until(recipe, example), recipe.get("same"), recipe.get("value")
        records = [
            record
            for record in self._own(recipe["from"], recipe.get("where", {}), example)
            if is_reached(record["at"])
            and (not same or record[same] == example[same] is not None)
            and (not value or record[value] is not None)
        ]
        if aggregate == "days-covered":
            limit = is_reached
            if days_late == NO_END:
                limit, uncut = (
                    partial(self._known, "log", moment=moment, boundary=self.boundary),
                    True,
                )
            days = {day for record in records for day in _days(record, value, limit, uncut)}
            days = {day for day in days if all(day >= day_of(start) for start in opens)}
            return sum(until is None or day <= day_of(until) for day in days)
        records = [
            record
            for record in records
            if "overlap" in aggregate or not any(is_before(record["at"], start) for start in opens)
            if not (until and is_before(until, record["at"]))
        ]
        if aggregate in LENGTHS:
            limits = moment, opens, until
            return sum(self._length(r, recipe, limits, days_late, uncut) for r in records)
        return _summary(aggregate, records, moment) if records else nothing

    def _length(self, record, recipe, limits, days_late, uncut):
        """As `(end.clip(upper=cut) - start)` in pandas."""
        (moment, opens, until), start, end = limits, record["at"], record["end"]

        def edge(when, boundary):
            if is_date(start):
                return day_of(when)
            if boundary == "through-day":
                return first_instant(day_of(when) + DAY)
            return first_instant(day_of(when) if boundary == "before-day" else when)

        cut = edge(moment - self.lag * (recipe["from"] == "log"), self.boundary)
        # An interval with no end has nothing to be read to, so it stays cut at the moment.
        if days_late is not None and (end or days_late < NO_END):
            cut = edge(moment + days_late * DAY, "through-day")
        ends = [end if end and uncut else min(end or max(cut, start), max(cut, start))]
        if until:
            ends.append(edge(until, "through-day" if is_date(until) else "through"))
        unit = {"d": DAY, "h": DAY / 24}[recipe.get("unit", "d")]
        if "overlap" in recipe["aggregate"]:
            start = max([start, *map(day_of if is_date(start) else first_instant, opens)])
            if min(ends) < start:
                return 0
        length = min(ends) - start
        return (
            (length.days + 1) * DAY / unit if "inclusive" in recipe["aggregate"] else length / unit
        )

    def _score(self, recipe, example, **fault):
        shared = {key: given for key, given in recipe.items() if key not in ("sum_of", "plus")}
        values = {
            name: self._value({"aggregate": "any"} | shared | term, example, **fault)
            for name, term in recipe["sum_of"].items()
        }
        if None in values.values():
            return None
        terms = recipe["sum_of"]
        replaced = {term.get("replaces") for name, term in terms.items() if values[name]}
        kept = [name for name in terms if name not in replaced]
        return recipe.get("plus", 0) + sum(values[n] * terms[n].get("weight", 1) for n in kept)


def _days(record, length, is_reached, uncut):
    """Each day of an interval on which a record could have been read."""
    day, end = day_of(record["at"]), record["end"] and day_of(record["end"])
    if length:
        end = day + (math.ceil(record[length]) - 1) * DAY
    while end is None or day <= end:
        if not (
            is_reached(day if is_date(record["at"]) else first_instant(day)) or (uncut and end)
        ):
            return
        yield day
        day += DAY


def _summary(aggregate, records, moment):
    if aggregate in OF_VALUES:
        in_order = sorted((record["at"], record["value"]) for record in records)
        return OF_VALUES[aggregate]([value for _, value in in_order])
    if aggregate in TIMES_SINCE:
        when = TIMES_SINCE[aggregate](record["at"] for record in records)
        in_days = is_date(when) or is_date(moment)
        return (day_of(moment) - day_of(when) if in_days else moment - when) / DAY
    first = min(record["at"] for record in records)
    return {
        "count": len(records),
        "any": 1,
        "days": len({day_of(record["at"]) for record in records}),
        "calendar-age": moment.year - first.year,
        "age": moment.year - first.year - ((moment.month, moment.day) < (first.month, first.day)),
    }[aggregate]


def hospital(seed, people=25, each=2, boundary=None):
    """The seed also decides whether the moments and the records have times of day."""
    rng = random.Random(seed)
    timed_moments, timed_records = divmod(seed % 4, 2)

    def when(day, timed):
        # Few times of day, so that many records fall on a moment, a mark or one another.
        stamp = START + day * DAY + timedelta(hours=rng.choice([0, 8, 8, 20]))
        return stamp if timed else stamp.date()

    def mostly(value):
        return value if rng.random() > 0.1 else None

    examples, log, stays, births = [], [], [], []
    for person in range(people):
        for day in rng.sample(range(10, 90), each):
            marks = {"admitted": day - rng.randint(0, 20), "moved": day + rng.randint(-6, 6)}
            examples.append(
                {"id": person, "t": when(day, timed_moments), "stay": mostly(day // 30)}
                | {name: mostly(when(at, timed_moments)) for name, at in marks.items()}
            )
        for day in rng.choices(range(110), k=rng.choice([0, 3, 40, 40])):
            log.append(
                {
                    "id": person,
                    "at": when(day, timed_records) if rng.random() > 0.02 else None,
                    "end": when(day + rng.randint(-1, 7), timed_records),
                    "supply": mostly(rng.choice([0, 1, 2.5, 7])),
                    "code": rng.choice(CODES),
                    "concept": rng.choice(CONCEPTS),
                    "value": mostly(rng.choice([0, 1, round(rng.gauss(5, 9), 1)]) * 1.0),
                    "stay": mostly(day // 30),
                }
                | ({"end": None} if rng.random() < 0.02 else {})
            )
        for day in rng.sample(range(90), 3):
            end = mostly(when(day + rng.randint(0, 25), timed_records))
            stays.append({"id": person, "at": when(day, timed_records), "end": end})
        born = date(1950 + person, 12, 10) + rng.randint(0, 100) * DAY
        births.append({"id": person, "at": born if person else date(1960, 2, 29)})
    boundary = boundary or rng.choice(["before", "before-day", "through", "through-day"])
    sources = {"log": log, "stays": stays, "people": births[:-1]}
    return Hospital(boundary, rng.choice([0, 0, 2]) * DAY, examples, sources)


def recipes(seed, rounds=2, limits=LIMITS):
    """Each aggregate, with `rounds` random conditions and limits, and both kinds of age."""
    rng, columns = random.Random(seed), {}
    for aggregate in AGGREGATES:
        for number in range(rounds):
            recipe = {"from": "log", "aggregate": aggregate, "where": rng.choice(CONDITIONS)}
            if aggregate in OF_VALUES:
                recipe["value"] = "value"
            elif aggregate == "days-covered" and number % 2:
                recipe["value"] = "supply"
            elif aggregate in ("duration", "overlap") and number % 2:
                recipe["unit"] = "h"
            columns[f"{aggregate} {number}"] = recipe | rng.choice(limits)
    return columns | {age: {"from": "people", "aggregate": age} for age in ("age", "calendar-age")}


def over_sets_of_codes(seed):
    """Entries that take `recipes` over sets of codes which overlap, and each column's own recipe."""
    sets = [where["code"] for where in CONDITIONS if "code" in where] + ["I50", "none such"]
    by_word = {f"set{place}": codes for place, codes in enumerate(sets)}
    families, each = {}, {}
    for name, recipe in recipes(seed, rounds=1).items():
        if recipe["from"] == "log":
            where = {column: given for column, given in recipe["where"].items() if column != "code"}
            families[f"{name} {{code}}"] = recipe | {"where": where, "each": {"code": by_word}}
            for word, codes in by_word.items():
                each[f"{name} {word}"] = recipe | {"where": where | {"code": codes}}
    return families, each
