from collections.abc import Iterator

from knowable.checks.needs import KEY
from knowable.checks.offenders import usual_counts
from knowable.checks.registry import check
from knowable.checks.wording import SAMPLE_ROWS, named, part_of
from knowable.engines import Column
from knowable.findings import Evidence, Finding, Identifier, Private, Text, Verdict, sentences
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.examples import Examples, is_saved_index


def _queries(data: Data) -> Iterator[tuple[str, str]]:
    yield "duplicate-key", counting_query(data)


@check(
    "duplicate-key",
    KEY,
    family="grain",
    leakage="duplicates",
    answers="unique-key",
    queries=_queries,
)
def duplicate_key(data: Data) -> Iterator[Finding]:
    """A key that should identify one row is on several rows.

    The usual cause is a one-to-many join, such as an order joined to its lines, or a stay to its
    diagnoses. The repeated rows weigh more than the other examples, and a split can put them on
    both sides. The finding names the columns that vary within a key, since these point to the join.
    It also counts the keys whose rows have conflicting labels.

    The key is `examples.key`. Without that, the key is the entity and the time under
    `grain = "snapshot"`, and the entity and the episode under `grain = "episode"`.

    Aggregate the joined table to one row for each key before joining it.
    """
    examples, engine = data.examples, data.engine
    names, repeated = named(examples.key), _repeated(data)
    counted = engine.named_counts(counting_query(data))
    rows, keys, unknown = counted["n_rows"], counted["repeated_keys"], counted["unchecked"]
    entities, total = counted["entities"], examples.count
    counts = {"keys": keys} | usual_counts(total - unknown, rows, entities, unknown, total)
    if not rows and unknown:
        says = Text("No key repeats, but it is incomplete on {n:row}.", n=unknown)
        yield Finding(Verdict.UNCHECKED, says, counts=counts, causes=("missing-key",))
        return
    if not rows:
        says = Text("Each of {n:row} has its own {key}.", n=total, key=names)
        yield Finding(Verdict.CLEAR, says, counts=counts)
        return
    varying = _varying(examples, repeated)
    conflicts = _keys_with_conflicts(examples, repeated)
    template = "{rows} share their {key} with another row, over {keys:key}."
    headline = Text(template, rows=part_of(rows, total, "row"), key=names, keys=keys)
    if varying:
        cause = Text("Within a key, {columns} {columns:varies|vary}.", columns=named(varying))
        remedy = (
            "Aggregate the table that {columns} came from to one row for each key, then join it."
        )
    else:
        cause = Text(
            "The copies agree in every {other}column.", other="other " if conflicts else ""
        )
        remedy = "Find where the rows were repeated, and keep one for each key."
    labels = Text("The labels conflict for {n:key}.", n=conflicts) if conflicts else None
    yield Finding(
        Verdict.VIOLATION,
        sentences(headline, cause, labels),
        Text(remedy, columns=named(varying)),
        columns=tuple(column.name for column in varying),
        counts=counts | {"conflicting_labels": conflicts},
        evidence=(_most_repeated(examples, repeated),),
        tables={"rows": lambda: examples.fetch(f"SELECT row_no FROM {repeated}")},
    )


def counting_query(data: Data) -> str:
    """What the audit counts, and `knowable sql` prints."""
    incomplete = f"SELECT COUNT(*) FROM {data.examples.core} WHERE NOT ({_is_whole(data.examples)})"
    return f"""
        SELECT COUNT(DISTINCT first_row) AS repeated_keys, COUNT(*) AS n_rows,
            COUNT(DISTINCT entity) AS entities, ({incomplete}) AS unchecked
        FROM {_repeated(data)}"""


def _is_whole(examples: Examples) -> str:
    return " AND ".join(f"{part} IS NOT NULL" for part in examples.key_sql.values())


@once
def _repeated(data: Data) -> str:
    key = ", ".join(data.examples.key_sql.values())
    return data.engine.keep(f"""
        SELECT * FROM (
            SELECT row_no, entity, COUNT(*) OVER (PARTITION BY {key}) AS copies,
                MIN(row_no) OVER (PARTITION BY {key}) AS first_row
            FROM {data.examples.core} WHERE {_is_whole(data.examples)})
        WHERE copies > 1""")


def _varying(examples: Examples, repeated: str) -> dict[Column, int]:
    """For each column that differs between copies, the number of keys in which it does."""
    spared = {*examples.key, *examples.saved_indexes, *examples.outcome_columns}
    others = [c for c in examples.table.columns if c not in spared and not is_saved_index(c)]
    if not others:
        return {}
    totals = _count_keys(examples, repeated, [_differs(examples, column) for column in others])
    return {column: total for column, total in zip(others, totals, strict=True) if total}


def _keys_with_conflicts(examples: Examples, repeated: str) -> int:
    """In how many keys the copies differ in any target, or in a survival target's time."""
    if not examples.outcome_columns:
        return 0
    any_differs = " OR ".join(_differs(examples, column) for column in examples.outcome_columns)
    return _count_keys(examples, repeated, [any_differs])[0]


def _differs(examples: Examples, column: Column) -> str:
    value = f"fingerprint({examples.content(column)})"
    return f"MIN({value}) <> MAX({value})"


def _count_keys(examples: Examples, repeated: str, conditions: list[str]) -> list[int]:
    """For each condition on the rows of a repeated key, how many keys meet it."""
    named_conditions = ", ".join(f"({sql}) AS d{i}" for i, sql in enumerate(conditions))
    totals = examples.engine.row(f"""
        SELECT {", ".join(f"COUNT(*) FILTER (WHERE d{i})" for i in range(len(conditions)))}
        FROM (SELECT {named_conditions} FROM {repeated}
            JOIN {examples.table.numbered} USING (row_no) GROUP BY first_row)""")
    return list(totals)


def _most_repeated(examples: Examples, repeated: str) -> Evidence:
    shown = ", ".join(examples.table.text(column) for column in examples.key)
    rows = examples.engine.rows(f"""
        SELECT copies, {shown} FROM {repeated} JOIN {examples.table.numbered} USING (row_no)
        WHERE row_no = first_row ORDER BY copies DESC, row_no LIMIT {SAMPLE_ROWS}""")
    kinds = [Private if column == examples.time_column else Identifier for column in examples.key]
    lines = [[*(kind(part) for kind, part in zip(kinds, key, strict=True)), n] for n, *key in rows]
    return Evidence("Most repeated keys", [*(c.name for c in examples.key), "rows"], lines)
