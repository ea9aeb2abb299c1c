"""Leaky feature code, each with its repaired twin. Each takes `leak`, and returns one feature."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl

DAY = pd.Timedelta(days=1)
KEY = ["id", "t"]
GALLERY = {}


def study(claim):
    """100 patients with 4 examples each, their labs, stays and charges, and a ward's daily bars."""
    rng = np.random.default_rng(0)
    start, who = pd.Timestamp("2021-01-01"), np.repeat(range(100), 4)
    rows = pd.DataFrame(
        {
            "id": who,
            "t": start + (np.tile([60, 100, 140, 180], 100) + rng.integers(0, 20, 400)) * DAY,
        }
    )
    rows["x"] = np.where(rng.random(400) < 0.3, np.nan, rng.normal(size=400))
    rows["ward"] = np.where(rows.index == 399, "A", rng.choice(list("BCDE"), 400))
    rows["y"] = rng.integers(0, 2, 400)
    held_out = who >= 70 if claim == "new-entities" else rows.t >= start + 180 * DAY
    rows["split"] = np.where(held_out, "test", "train")
    labs = pd.DataFrame(
        [(p, start + d * DAY) for p in range(100) for d in range(240)], columns=["id", "drawn"]
    )
    labs = labs.sample(frac=0.5, random_state=0).sort_values(["id", "drawn"], ignore_index=True)
    labs["resulted"] = labs.drawn + rng.choice([0, 0, 0, 3], len(labs)) * DAY
    labs["value"], labs["rare"] = rng.normal(size=len(labs)), labs.id == 17
    stays = rows[["id"]].assign(stay=range(400), admitted=rows.t - rng.integers(1, 9, 400) * DAY)
    stays["left"] = stays.admitted + rng.integers(1, 15, 400) * DAY
    charges = stays.loc[stays.index.repeat(4), ["id", "stay", "admitted"]].rename(
        columns={"admitted": "at"}
    )
    charges = charges.assign(
        at=charges["at"] + rng.integers(0, 12, 1600) * DAY, cost=rng.random(1600)
    )
    bars = labs[["id", "drawn", "value"]].rename(columns={"drawn": "opened"})
    events = {
        "labs": {"source": labs, "time": "drawn", "available": "resulted"},
        "stays": {"source": stays, "time": "admitted", "end": "left"},
        "charges": {"source": charges, "time": "at"},
        "bars": {"source": bars, "time": "opened", "lag": "1d"},
    }
    declared = {"entity": "id", "time": "t", "target": "y", "split": "split", "horizon": "10d"}
    return {"data": rows, "claim": claim, "events": events, **declared}


def exhibit(source=None, says=""):
    def register(compute):
        GALLERY[compute.__name__] = (compute, source, says)
        return compute

    return register


def summarise(rows, records, keep, column, how):
    pairs = rows[KEY].merge(records, on="id")
    found = pairs[keep(pairs)].groupby(KEY)[column].agg(how)
    return rows.join(found.rename("f"), on=KEY).f


def known(pairs):
    return pairs.resulted < pairs.t


def trained(rows):
    return rows[rows.split == "train"]


@exhibit("labs", "day 0 only")
def less_or_equal(rows, labs, leak):
    return summarise(rows, labs, lambda p: p.resulted <= p.t if leak else known(p), "value", "size")


@exhibit("labs", "whole table")
def no_filter(rows, labs, leak):
    return summarise(rows, labs, lambda p: known(p) | leak, "value", "mean")


@exhibit("labs", "up to 2 days")
def two_days_of_grace(rows, labs, leak):
    return summarise(rows, labs, lambda p: p.resulted < p.t + 3 * leak * DAY, "value", "sum")


@exhibit("labs", "up to 2 days")
def late_lab_result(rows, labs, leak):
    return summarise(rows, labs, lambda p: p.drawn < p.t if leak else known(p), "value", "mean")


@exhibit("labs")
def one_entity_in_a_hundred(rows, labs, leak):
    return summarise(rows, labs, lambda p: known(p) | (p.rare & leak), "value", "size")


@exhibit("labs")
def one_cutoff_for_all(rows, labs, leak):
    return summarise(
        rows, labs, lambda p: p.resulted < (rows.t.max() if leak else p.t), "value", "size"
    )


@exhibit("labs")
def nearest_record(rows, labs, leak):
    direction = "nearest" if leak else "backward"
    once = labs.sort_values(["resulted", "value"]).drop_duplicates(["id", "resulted"])
    joined = pd.merge_asof(
        rows.reset_index().sort_values("t"),
        once,
        left_on="t",
        right_on="resulted",
        by="id",
        direction=direction,
        allow_exact_matches=False,
    )
    return joined.set_index("index").value


@exhibit("labs")
def average_over_others(rows, labs, leak):
    return rows.t.map(
        {t: labs.value[labs.resulted < t + 7 * leak * DAY].mean() for t in set(rows.t)}
    )


@exhibit("labs")
def imputed_from_all_records(rows, labs, leak):
    return rows.x.fillna(labs.value.mean() if leak else 0)


@exhibit("bars", "day 0 only")
def bar_labelled_by_its_start(rows, bars, leak):
    return summarise(rows, bars, lambda p: p.opened + (1 - leak) * DAY < p.t, "value", "last")


@exhibit("stays", "end times")
def end_date(rows, stays, leak):
    pairs = rows[KEY].merge(stays, on="id").query("admitted < t")
    ends = pairs.left if leak else pairs.left.fillna(pairs.t).clip(upper=pairs.t)
    return rows.join(
        (ends - pairs.admitted).dt.days.groupby([pairs.id, pairs.t]).sum().rename("f"), on=KEY
    ).f


@exhibit("stays", "end times")
def stays_that_ended(rows, stays, leak):
    def counted(pairs):
        return (pairs.admitted < pairs.t) & (pairs.left.notna() if leak else pairs.left >= pairs.t)

    return summarise(rows, stays, counted, "stay", "size").fillna(0)


@exhibit("charges")
def final_total_of_the_stay(rows, charges, leak):
    charges = charges.assign(began=charges.groupby("stay")["at"].transform("min"))
    return summarise(rows, charges, lambda p: (p.began if leak else p["at"]) < p.t, "cost", "sum")


@exhibit(says="later examples")
def centred_window(rows, _, leak):
    return rows.groupby("id").x.transform(lambda x: x.rolling(3, 1, center=leak).mean())


@exhibit(says="later examples")
def wrong_signed_shift(rows, _, leak):
    return rows.groupby("id").x.shift(-1 if leak else 1)


@exhibit()
def backfill(rows, _, leak):
    return rows.groupby("id").x.bfill() if leak else rows.groupby("id").x.ffill()


@exhibit()
def interpolation(rows, _, leak):
    return rows.groupby("id").x.transform(lambda x: x.interpolate() if leak else x.ffill())


@exhibit()
def visits_in_all(rows, _, leak):
    return rows.groupby("id").t.transform("size") if leak else rows.groupby("id").cumcount()


@exhibit()
def z_score(rows, _, leak):
    fitted = (rows if leak else trained(rows)).x
    return (rows.x - fitted.mean()) / fitted.std()


@exhibit()
def rank(rows, _, leak):
    return (
        rows.x.rank()
        if leak
        else pd.Series(np.sort(trained(rows).x.dropna()).searchsorted(rows.x), rows.index)
    )


@exhibit()
def imputer(rows, _, leak):
    return rows.x.fillna((rows if leak else trained(rows)).x.median())


@exhibit()
def target_encoding(rows, _, leak):
    if leak:
        return rows.groupby("ward").y.transform("mean")
    past = trained(rows)
    return pd.Series(
        [
            past.y[(past.ward == w) & (past.t + 10 * DAY < t)].mean()
            for w, t in zip(rows.ward, rows.t, strict=True)
        ],
        rows.index,
    )


@exhibit(says="labels")
def own_label(rows, _, leak):
    return rows.groupby("id").y.transform(lambda y: y.shift(0 if leak else 1).expanding().mean())


@exhibit()
def frequency_encoding(rows, _, leak):
    return (
        rows.groupby("ward").t.transform("size") if leak else rows.ward.astype("category").cat.codes
    )


def polars_count(leak):
    def features(examples: pl.DataFrame, events):
        read = pl.col("resulted") < pl.col("t") + timedelta(days=leak)
        return (
            examples.lazy().join(events["labs"].lazy(), on="id").filter(read).group_by(KEY).len("f")
        )

    return features


QUERIES = {
    "between": (
        "SELECT id, t, AVG(value) AS f FROM examples JOIN labs USING (id) WHERE {} GROUP BY ALL",
        "resulted BETWEEN t - INTERVAL 30 DAY AND t",
        "resulted >= t - INTERVAL 30 DAY AND resulted < t",
    ),
    "frame": (
        "SELECT id, t, AVG(x) OVER (PARTITION BY id ORDER BY t ROWS BETWEEN 1 PRECEDING AND {}) AS f FROM examples",
        "1 FOLLOWING",
        "CURRENT ROW",
    ),
    "no order": (
        "SELECT id, t, MAX(x) OVER (PARTITION BY id {}) AS f FROM examples",
        "",
        "ORDER BY t",
    ),
    "lead": (
        "SELECT id, t, {}(y) OVER (PARTITION BY id ORDER BY t) AS f FROM examples",
        "LEAD",
        "LAG",
    ),
}
