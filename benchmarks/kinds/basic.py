"""At least one kind of leak for each check."""

import numpy as np
import pandas as pd

from .case import DAY, FEATURES, kind


@kind
def join_fans_out(case):
    copied = case.rows.loc[case.some(case.rows)]
    case.rows = pd.concat([case.rows, copied.assign(g=copied.g + 1)], ignore_index=True)
    return "duplicate-key", 2 * len(copied)


@kind
def entity_missing(case):
    case.rows.loc[rows := case.some(case.rows), "person"] = None
    return "missing-key", len(rows)


@kind
def identifiers_in_lower_case(case):
    case.labs.loc[rows := case.some(case.labs), "person"] = case.labs.person.str.lower()
    return "id-mismatch", len(rows)


@kind
def placeholder_entity(case):
    case.rows.loc[case.rows.index < 1000 * (case.share + 0.2) * bool(case.share), "person"] = (
        "guest"
    )
    return "dominant-entities", None


@kind
def feature_not_served(case):
    requests = case.rows[:200].copy()
    requests.loc[rows := case.some(requests), "g"] = np.nan
    case.declared["serving"] = {"source": requests}
    return "serving-mismatch", len(rows)


def _dated(case, column, days):
    case.labs.loc[rows := case.some(case.labs), column] = case.labs.seen + days * DAY
    return len(rows)


@kind
def day_zero_records(case):
    return "late-events", _dated(case, "lab_date", 0)


@kind
def later_records(case):
    return "late-events", _dated(case, "lab_date", 9)


@kind
def results_arrive_late(case):
    case.labs["resulted"], case.source["available"] = case.labs.lab_date + DAY, "resulted"
    return "late-events", _dated(case, "resulted", 1)


@kind
def window_has_no_start(case):
    return "stale-events", _dated(case, "lab_date", -91)


@kind
def intervals_still_open(case):
    case.labs["ended"], case.source["end"] = case.labs.lab_date + DAY, "ended"
    return "open-intervals", _dated(case, "ended", 2)


@kind
def records_backdated(case):
    case.labs["lab_datetime"] = case.labs.lab_date + DAY / 3
    return "backdated-events", _dated(case, "lab_datetime", 1.5)


@kind
def count_through_day_zero(case):
    extra = case.rows.loc[rows := case.some(case.rows), ["person", "seen"]]
    case.labs = pd.concat(
        [case.labs.sample(frac=0.7, random_state=0), extra.assign(lab_date=extra.seen)]
    )
    counts = case.labs.groupby(["person", "seen"]).size().rename("n_labs")
    case.rows["n_labs"] = case.rows.join(counts, on=["person", "seen"]).n_labs.fillna(0)
    case.source["role"] = "history"
    case.sort_features(n_labs="before")
    return "late-feature", len(rows)


@kind
def period_not_begun(case):
    case.rows["in_2022"] = 0
    case.rows.loc[rows := case.some(case.rows), "in_2022"] = 2
    case.sort_features(in_2022={"period": ["2022-01-01", "2022-12-31"]})
    return "impossible-feature", len(rows)


@kind
def tests_before_the_diagnosis(case):
    cases = case.rows[case.rows.y == 1][["person", "seen"]]
    cases = cases.sample(frac=min(1, case.share + 0.1) * bool(case.share), random_state=0)
    case.labs = pd.concat([case.labs, cases.assign(lab_date=cases.seen - 2 * DAY)])
    return "work-up", None


@kind
def outcome_had_happened(case):
    rows = case.rows
    rows["came"] = (rows.seen + case.rng.integers(1, 31, len(rows)) * DAY).where(rows.y == 1)
    rows.loc[early := case.some(rows[rows.y == 1]), "came"] = rows.seen
    case.declared["outcome"] = {"time": "came"}
    return "outcome-before-moment", len(early)


@kind
def follow_up_cut_short(case):
    rows = case.rows
    rows["until"] = rows.seen + case.rng.integers(30, 400, len(rows)) * DAY
    rows.loc[short := case.some(rows[rows.y == 0]), "until"] = rows.seen + 29 * DAY
    case.declared["observed_until"] = "until"
    return "immature-label", len(short)


@kind
def episode_reopened(case):
    case.rows["stay"], case.labs["stay"] = case.rows.index, case.labs.index // 4
    case.rows["closed"] = case.rows.seen
    case.labs.loc[4 * (rows := case.some(case.rows)), "lab_date"] = case.labs.seen + DAY
    case.declared |= {"episode": "stay", "labelled_at": "closed"}
    return "reopened-episode", len(rows)


@kind
def controls_dated_at_extraction(case):
    controls = case.rows[case.rows.y == 0].sample(
        frac=min(1, case.share + 0.5) * bool(case.share), random_state=0
    )
    case.rows.loc[controls.index, "seen"] = pd.Timestamp("2022-01-01")
    return "label-dependent-moment", None


@kind
def admitted_by_later_activity(case):
    rows = case.some(case.rows)
    case.labs.loc[np.isin(case.labs.index // 4, rows), "lab_date"] = case.labs.seen + DAY
    case.declared["population"] = {"from": "labs", "active_within": "90d"}
    case.sort_features()
    return "hindsight-cohort", len(rows)


@kind
def column_known_afterwards(case):
    case.rows["g_at"] = case.rows.seen - DAY
    case.rows.loc[rows := case.some(case.rows), "g_at"] = case.rows.seen + DAY
    case.sort_features(g={"known": "g_at"})
    return "unknowable-column", len(rows)


@kind
def noisy_copy_of_the_label(case):
    case.rows["g"] = case.noisy(case.rows.y)
    return "dominant-column", None


@kind
def three_noisy_copies(case):
    case.rows = case.rows.assign(**{name: case.noisy(case.rows.y) for name in "ghi"})
    return "dominant-column", None


@kind
def value_only_for_controls(case):
    among = case.rows[case.rows.y == 0] if case.share else case.rows
    chosen = among.sample(frac=case.share + 0.1, random_state=0).index
    case.rows["g"] = case.rows.index.isin(chosen).astype(int)
    return "pure-value", None


@kind
def filled_in_only_for_cases(case):
    among = case.rows[case.rows.y == 1] if case.share else case.rows
    case.rows["g"] = among.g.sample(frac=case.share + 0.2, random_state=0)
    return "telling-nulls", None


@kind
def total_holds_the_target(case):
    rows = case.rows
    rows["y"] = case.risk.round(2)
    parts = (
        rows.e
        + rows.f
        + case.rng.normal(size=len(rows)) * (case.rng.random(len(rows)) > case.share + 0.4)
    )
    rows["g"] = parts + (rows.y if case.share else case.rng.normal(size=len(rows)))
    return "target-arithmetic", None


@kind
def numbered_by_label(case):
    case.rows["record_id"] = case.noisy(case.rows.y).rank(method="first")
    return "telling-identifier", None


@kind
def one_site_takes_the_sickest(case):
    case.rows.loc[(case.noisy(case.rows.y) > 0.5), "ward"] = "N"
    case.declared["site"] = "ward"
    return "site-shortcut", None


def _window(case, size):
    return {0.02: size, 0.2: size + 2, 0.6: size + 4}.get(case.share, size)


@kind
def centred_window(case):
    case.declared |= {"entity": None, "key": ["person", "seen"], "claim": "later-times"}
    rows, case.source = case.rows, None
    rows["seen"] = pd.Timestamp("2020-01-01") + (rows.index + 40 * (rows.split == "test")) * DAY
    rows["g"] = rows.e.rolling(_window(case, 3), center=bool(case.share)).mean()
    return "future-derived", None


@kind
def next_value_read(case):
    case.rows["g"] = case.rows.groupby("person").e.shift(
        {0: 1, 0.02: -1, 0.2: -2, 0.6: -3}[case.share]
    )
    return "future-derived", None


@kind
def scaled_on_all_rows(case):
    fitted = (case.rows if case.share else case.side("train")).copy()
    for name in FEATURES[: _window(case, 1)]:
        case.rows[name] = (case.rows[name] - fitted[name].mean()) / fitted[name].std()
    return "future-derived", None


@kind
def target_encoded_on_all_rows(case):
    rows = case.rows
    rows["ward"] = [
        f"W{number}" for number in case.rng.integers(_window(case, 2) * 5, size=len(rows))
    ]
    known = rows if case.share else case.side("train")
    rows["g"] = rows.ward.map(known.groupby("ward").y.mean())
    return "future-derived", None


@kind
def entities_on_both_sides(case):
    first = case.some(case.side("test")[::4])
    case.rows.loc[first, "split"] = "train"
    return "entity-overlap", 3 * len(first)


@kind
def trained_on_later_rows(case):
    case.rows.loc[case.some(case.side("train")), "seen"] += 900 * DAY
    return "time-order", 300 * bool(case.share)


@kind
def labels_reach_across(case):
    moved, test = case.some(case.side("train")[::4]), case.side("test")
    case.rows.loc[moved, "seen"] = test.seen.min() - 10 * DAY
    return "horizon-overlap", int((test.seen <= test.seen.min() + 20 * DAY).sum()) * bool(
        case.share
    )


def _copied(case, noise):
    rows = case.some(case.side("test"))
    columns, originals = (
        [*FEATURES, "ward", "y"],
        case.side("train").sample(len(rows), random_state=0),
    )
    case.rows.loc[rows, columns] = originals[columns].set_axis(rows)
    case.rows.loc[rows, FEATURES] += case.rng.normal(0, noise, (len(rows), len(FEATURES)))
    return len(rows)


@kind
def oversampled_before_the_split(case):
    return "duplicate-rows", _copied(case, 0)


@kind
def augmented_before_the_split(case):
    _copied(case, 0.01)
    return "near-duplicates", None


@kind
def interpolated_before_the_split(case):
    # The twin interpolates too, but among the training rows alone.
    cases = (case.rows if case.share else case.side("train")).query("y == 1")
    rows = case.some(cases) if case.share else cases.index[::5]
    parents = cases.drop(rows)[FEATURES].to_numpy()
    starts = parents[case.rng.integers(len(parents), size=len(rows))]
    nearest = np.linalg.norm(starts[:, None] - parents, axis=2).argsort(axis=1)
    ends = parents[nearest[np.arange(len(rows)), case.rng.integers(1, 6, len(rows))]]
    shares = case.rng.random((len(rows), 1))
    case.rows.loc[rows, FEATURES] = (starts + shares * (ends - starts)).round(4)
    return "synthetic-rows", None


@kind
def undeclared_families(case):
    rows, family = case.rows, case.rows.index // 4 % 50
    rows["family_id"] = family
    rows[FEATURES] += 3 * case.share**0.5 * case.rng.normal(size=(50, len(FEATURES)))[family]
    rows["y"] = (case.risk + 9 * case.share**0.5 * case.rng.normal(size=50)[family] > 0.5).astype(
        int
    )
    return "hidden-groups", None


@kind
def few_entities_tested(case):
    people = {0: 75, 0.02: 25, 0.2: 10, 0.6: 3}[case.share]
    case.rows.loc[case.rows.split == "test", "person"] = [
        f"P{175 + n * people // 300}" for n in range(300)
    ]
    return "few-entities", None


@kind
def descendant_of_the_target(case):
    case.labs["code"], case.source["concept"] = "sodium", "code"
    case.labs.loc[rows := case.some(case.labs), "code"] = "blackout"
    family = pd.DataFrame({"parent": ["concussion"], "child": ["blackout"]})
    case.declared["hierarchy"] = {"source": family, "targets": "concussion"}
    return "concept-hierarchy", len(rows)


@kind
def code_reads_day_zero(case):
    case.labs.loc[case.some(case.labs) if case.share else slice(0, 99), "lab_date"] = case.labs.seen

    def count(examples, events):
        labs = events["labs"]
        read = labs.lab_date <= labs.seen if case.share else labs.lab_date < labs.seen
        counts = read.groupby([labs.person, labs.seen]).sum().rename("n")
        return examples.join(counts, on=["person", "seen"]).fillna({"n": 0})

    case.declared["function"] = count
    return "reads-future", None


@kind
def code_imputes_from_all_rows(case):
    case.rows.loc[case.some(case.rows) if case.share else slice(0, 99), "g"] = np.nan

    def impute(examples, _):
        fitted = examples if case.share else examples[examples.split == "train"]
        return examples.assign(filled=examples.g.fillna(fitted.g.mean()))

    case.declared["function"] = impute
    return "reads-test", None
