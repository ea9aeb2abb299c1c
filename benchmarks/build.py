"""knowable build against hand-written DuckDB SQL: python benchmarks/build.py"""

import argparse

import duckdb
from events import prepared
from harness import goal, knowable, python, side_by_side

FEATURES = {
    "n_30d": ('aggregate = "count", window = "30d"', "COUNT(*) FILTER (WHERE age <= 30)"),
    "n_365d": ('aggregate = "count", window = "365d"', "COUNT(*) FILTER (WHERE age <= 365)"),
    "n_7": (
        'aggregate = "count", where = { concept = [7, 8] }',
        "COUNT(*) FILTER (WHERE concept IN (7, 8))",
    ),
    "any_9": ('aggregate = "any", where = { concept = 9 }', "MAX((concept = 9)::INT)"),
    "sum_90d": (
        'aggregate = "sum", value = "value", window = "90d"',
        "SUM(value) FILTER (WHERE age <= 90)",
    ),
    "mean": ('aggregate = "mean", value = "value"', "AVG(value)"),
    "min_90d": (
        'aggregate = "min", value = "value", window = "90d"',
        "MIN(value) FILTER (WHERE age <= 90)",
    ),
    "max_180d": (
        'aggregate = "max", value = "value", window = "180d"',
        "MAX(value) FILTER (WHERE age <= 180)",
    ),
    "last": ('aggregate = "last", value = "value"', "arg_max(value, (event_date, value))"),
    "since": ('aggregate = "time-since-last"', "MIN(age)"),
}
STUDY = """
[examples]
source = "{cohort}"
entity = "person_id"
time = "index_date"
[events.events]
source = "events.parquet"
time = "event_date"
[columns]
""" + "".join(
    f'{name} = {{ from = "events", {recipe} }}\n' for name, (recipe, _) in FEATURES.items()
)
BY_HAND = f"""
import duckdb, sys
folder, cohort = sys.argv[1:]
duckdb.sql("SET enable_progress_bar = false")
duckdb.sql(f'''COPY (SELECT * FROM '{{folder}}/{{cohort}}' LEFT JOIN (
    SELECT person_id, index_date, {", ".join(f'{sql} AS "{name}"' for name, (_, sql) in FEATURES.items())}
    FROM (SELECT *, index_date - event_date AS age
        FROM '{{folder}}/events.parquet' JOIN '{{folder}}/{{cohort}}' USING (person_id))
    WHERE age > 0 GROUP BY person_id, index_date) USING (person_id, index_date))
    TO '{{folder}}/by-hand.parquet' ''')
print("written")
"""


def commands(folder, snapshots):
    cohort = f"snapshots-{snapshots}.parquet"
    duckdb.sql(f"""COPY (SELECT person_id, index_date - (n * 364 // {snapshots})::INT AS index_date
        FROM '{folder}/cohort.parquet', range({snapshots}) t(n)) TO '{folder}/{cohort}'""")
    study = folder / f"build-{snapshots}.toml"
    study.write_text(STUDY.replace("{cohort}", cohort))
    return {
        f"by hand, {snapshots} each": python(BY_HAND, folder, cohort),
        f"knowable build, {snapshots} each": knowable(
            "build", study, "-o", folder / "built.parquet"
        ),
    }


def agree(folder):
    totals = ", ".join(f'round(SUM("{name}"), -1)' for name in FEATURES)
    one, other = (
        duckdb.sql(f"SELECT {totals} FROM '{folder}/{name}.parquet'").fetchall()
        for name in ("built", "by-hand")
    )
    assert one == other, "the two ways disagree"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    folder = prepared(100 * options.people, options.people)
    by_hand, built = side_by_side(commands(folder, 1), options.rounds).values()
    agree(folder)
    goal("build / by hand", built.seconds / by_hand.seconds, 1.5)
    goal("build, MB", built.megabytes, 2000)
    folder, seconds = prepared(4 * options.people, options.people // 25), {}
    for snapshots in (1, 13, 52):
        seconds[snapshots] = [*side_by_side(commands(folder, snapshots), options.rounds).values()][
            1
        ].seconds
        agree(folder)
    # For each entity there are 100 events to read, and 10 features to write for each snapshot.
    for fewer in (1, 13):
        goal(
            f"52 snapshots / {fewer}",
            seconds[52] / seconds[fewer],
            (100 + 520) / (100 + 10 * fewer),
        )
