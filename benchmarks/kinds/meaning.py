"""Columns that leak by what they mean."""

import numpy as np

from .case import DAY, kind


@kind
def time_to_the_event(case):
    rows = case.rows = case.rows.rename(columns={"y": "died"})
    case.declared["target"] = "died"
    days = case.rng.exponential(300, len(rows)) * np.where(rows.died == 1, 0.7 - case.share, 1)
    rows["followup_days" if case.share else "days_since_surgery"] = (
        days if case.share else case.rng.permutation(days)
    ).round()
    return "follow-up-time", None


@kind
def date_after_the_moment(case):
    rows = case.rows
    rows["treated_on"] = rows.seen - case.rng.integers(0, 200, len(rows)) * DAY
    rows.loc[late := case.some(rows), "treated_on"] = rows.seen + DAY
    return "late-date", len(late)


@kind
def rest_of_a_later_visit(case):
    rows = case.rows
    for measure in ("pain", "weight", "pulse"):
        for visit in (1, 2):
            rows[f"{measure}_v{visit}"] = case.rng.normal(size=len(rows)).round(3)
    rows["pain_v2"] = case.noisy(rows.y)
    return "related-column", None


@kind
def price_of_the_chosen_brand(case):
    rows = case.rows
    rows["price_a"], rows["price_b"] = case.rng.uniform(1, 3, (2, len(rows))).round(2)
    rows["price"] = case.rng.uniform(1, 3, len(rows)).round(2)
    if case.share:
        rows["price"] = rows.price_a.where(rows.y == 1, rows.price_b)
        rows.loc[case.rng.random(len(rows)) > 0.35 + case.share, "price"] = np.nan
    return "target-arithmetic", None
