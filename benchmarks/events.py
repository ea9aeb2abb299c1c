"""The event audit against a hand-written join and against pandas: python benchmarks/events.py"""

import argparse
import json

from harness import DATA, goal, knowable, measure, python, side_by_side

# Events come in no order. About 2% are on or after their person's index date.
GENERATE = """
import duckdb, sys
folder, events, people, identifier = sys.argv[1:]
index = "DATE '2018-01-01' + (hash(p) % 1500)::INT"
duckdb.sql("SET enable_progress_bar = false")
duckdb.sql(f'''COPY (SELECT {identifier} AS person_id, {index} AS index_date,
    CASE WHEN p % 5 = 0 THEN 'test' ELSE 'train' END AS split, hash(p, 3) % 1e9 / 1e9 AS risk,
    (hash(p, 4) % 90)::INT AS age FROM range({people}) t(p)) TO '{folder}/cohort.parquet' ''')
duckdb.sql(f'''COPY (SELECT {identifier} AS person_id, {index} - (hash(i, 1) % 370)::INT + 7 AS event_date,
    (hash(i, 2) % 5000)::INT AS concept, hash(i, 5) % 1000 / 10 AS value
    FROM (SELECT i, (hash(i, 7) % {people})::BIGINT AS p FROM range({events}) t(i)))
    TO '{folder}/events.parquet' ''')
print("written")
"""
STUDY = """
claim = "new-entities"
[examples]
source = "cohort.parquet"
key = ["person_id"]
entity = "person_id"
time = "index_date"
split = "split"
[moment]
history = "365d"
[events.events]
source = "events.parquet"
time = "event_date"
"""
SCAN = """
import duckdb, sys
print(duckdb.sql(f'''SELECT SUM(person_id % 7), MAX(event_date + 1)
    FROM '{sys.argv[1]}/events.parquet' ''').fetchall())
"""
JOIN = """
import duckdb, sys
duckdb.sql("SET enable_progress_bar = false")
print(*duckdb.sql(f'''SELECT SUM(late), COUNT(*) FILTER (WHERE late > 0), SUM(total) FROM (
    SELECT person_id, COUNT(*) AS total, COUNT(*) FILTER (WHERE event_date >= index_date) AS late
    FROM '{sys.argv[1]}/events.parquet' JOIN '{sys.argv[1]}/cohort.parquet' USING (person_id)
    GROUP BY person_id)''').fetchall()[0])
"""
# Only the columns needed, and dates as datetime64, not Python objects.
PANDAS = """
import sys, pyarrow.parquet as pq
def read(name, day):
    table = pq.read_table(f"{sys.argv[1]}/{name}.parquet", columns=["person_id", day])
    return table.to_pandas(date_as_object=False)
merged = read("events", "event_date").merge(read("cohort", "index_date"), on="person_id")
merged["late"] = merged.event_date >= merged.index_date
people = merged.groupby("person_id").late.agg(["sum", "size"])
print(people["sum"].sum(), (people["sum"] > 0).sum(), people["size"].sum())
"""
IDENTIFIERS = {"consecutive": "p + 1000000", "scattered": "(hash(p) >> 8)::BIGINT"}


def prepared(events, people, identifiers="consecutive"):
    folder = DATA / f"events-{events}-{people}-{identifiers}"
    if not (folder / "study.toml").exists():
        folder.mkdir(parents=True, exist_ok=True)
        measure(python(GENERATE, folder, events, people, IDENTIFIERS[identifiers]))
        (folder / "study.toml").write_text(STUDY)
    return folder


def compare(folder, rounds, share_of_the_join):
    audit = knowable("audit", folder / "study.toml", "--format", "json")
    commands = {
        "scan of two columns": python(SCAN, folder),
        "DuckDB join": python(JOIN, folder),
        "pandas": python(PANDAS, folder),
        "late-events": [*audit, "--only", "late-events"],
        "whole audit": audit,
    }
    scan, join, pandas, late, whole = side_by_side(commands, rounds).values()
    counts = json.loads(late.output)["findings"][0]["counts"]
    answer = f"{counts['rows']} {counts['entities']} {counts['total']}\n"
    assert answer == join.output == pandas.output, "the three ways disagree"
    goal("late-events / DuckDB join", late.seconds / join.seconds, share_of_the_join)
    goal("late-events / pandas", late.seconds / pandas.seconds, 1 / 3)
    goal("whole audit / DuckDB join", whole.seconds / join.seconds, 2.5)
    goal("whole audit, MB", whole.megabytes, 600)
    print(f"  {'late-events / scan':<44}{late.seconds / scan.seconds:9.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=50_000_000)
    parser.add_argument("--people", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--identifiers", choices=IDENTIFIERS, nargs="*", default=IDENTIFIERS)
    options = parser.parse_args()
    for identifiers in options.identifiers:
        print(f"{options.events:,} events, {options.people:,} people, {identifiers} identifiers")
        folder = prepared(options.events, options.people, identifiers)
        compare(folder, options.rounds, 0.6 if identifiers == "consecutive" else 0.8)
    goal("--help, seconds", side_by_side({"--help": knowable("--help")}, 9)["--help"].seconds, 0.3)
