"""Ten times the size, and awkward shapes: python benchmarks/scale.py [PART]..."""

import json
import sys

import duckdb
from events import STUDY, prepared
from harness import DATA, goal, knowable, measure


def write(folder, name, query):
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / name).exists():
        duckdb.sql(f"SET enable_progress_bar = false; COPY ({query}) TO '{folder / name}'")


def audit(name, *arguments):
    cost = measure(knowable("audit", *arguments, "--format", "json"))
    print(f"  {name:<44}{cost.seconds:8.1f} s {cost.megabytes:8,.0f} MB", flush=True)
    return cost


def events():
    small = audit("50 million events", (folder := prepared(50_000_000, 500_000)) / "study.toml")
    # The same file ten times over, since making ten takes longer than auditing them.
    (tenfold := folder / "tenfold").mkdir(exist_ok=True)
    for link in (tenfold / f"{number}.parquet" for number in range(10)):
        if not link.exists():
            link.hardlink_to(folder / "events.parquet")
    (folder / "tenfold.toml").write_text(STUDY.replace("events.parquet", "tenfold"))
    large = audit("500 million events", folder / "tenfold.toml")
    late = [json.loads(cost.output)["findings"][0]["counts"]["rows"] for cost in (small, large)]
    assert late[1] == 10 * late[0]
    goal("500 million / 50 million", large.seconds / small.seconds, 10)


def shaped(name, person, snapshots, people):
    """10 million events, and examples with a count for late-feature to recognise."""
    folder, day = DATA / name, "DATE '2018-01-01' + ({})::INT"
    write(
        folder,
        "events.parquet",
        f"SELECT {person} AS person_id, {day.format('hash(i) % 1400')} AS event_date FROM range(10000000) t(i)",
    )
    write(
        folder,
        "cohort.parquet",
        f"""SELECT p AS person_id, {day.format("300 + n + p % 50")} AS index_date,
        if(p % 5 = 0, 'test', 'train') AS split FROM range({people}) a(p), range({snapshots}) b(n)""",
    )
    recipe = '[columns]\nn = { from = "events", aggregate = "count", window = "30d" }\n'
    study = (
        STUDY.replace('["person_id"]', '["person_id", "index_date"]')
        + f'role = "history"\n{recipe}'
    )
    (folder / "study.toml").write_text(study)
    built = measure(knowable("build", folder / "study.toml", "-o", folder / "built.parquet"))
    print(f"  {f'{name}, build':<44}{built.seconds:8.1f} s {built.megabytes:8,.0f} MB")
    return audit(f"{name}, audit", folder / "study.toml", "--examples", folder / "built.parquet")


def skew():
    even = shaped("even", "(hash(i, 1) % 100000)::BIGINT", 1, 100_000)
    skewed = shaped(
        "one entity has half", "if(i % 2 = 0, 0, hash(i, 1) % 100000)::BIGINT", 1, 100_000
    )
    goal("one entity has half / even", skewed.seconds / even.seconds, 1.5)


def snapshots():
    few, many = (
        shaped(f"{count} snapshots", "(hash(i, 1) % 1000)::BIGINT", count, 1000)
        for count in (100, 1000)
    )
    goal("1,000 snapshots / 100", many.seconds / few.seconds, 10)


def noise(count):
    return ", ".join(
        f"round(hash(hash(i), {at}) % 1000000 / 1e5, 4) AS x{at}" for at in range(count)
    )


def columns():
    costs = []
    for count in (500, 5000):
        rows = f"SELECT *, (x0 + x1 + hash(x2) % 20 > 20)::INT AS y FROM (SELECT {noise(count)} FROM range(5000) t(i))"
        write(DATA, f"columns-{count}.parquet", rows)
        costs.append(
            audit(f"{count:,} columns", DATA / f"columns-{count}.parquet", "--target", "y")
        )
    goal("5,000 columns / 500", costs[1].seconds / costs[0].seconds, 10)


def page():
    folder = prepared(50_000_000, 500_000)
    people = f"SELECT *, person_id AS i, (risk < 0.3)::INT AS y FROM '{folder}/cohort.parquet'"
    rows = f"SELECT * EXCLUDE (i, risk), {noise(500)} FROM ({people})"
    write(folder, "wide.parquet", rows)
    bins = "".join(f'x{at} = "after"\n' for at in range(500))
    (folder / "wide.toml").write_text(STUDY.replace("cohort", "wide") + f"[columns]\n{bins}")
    cost = audit(
        "50 million events, 500 leaking columns",
        folder / "wide.toml",
        "--target",
        "y",
        "--html",
        folder / "report.html",
    )
    # What release 0.1 took.
    goal("the audit, MB", cost.megabytes, 3407)
    goal("the page, MB", (folder / "report.html").stat().st_size / 1e6, 3)


if __name__ == "__main__":
    for part in (events, skew, snapshots, columns, page):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
