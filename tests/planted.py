"""An honest study, and for each check a leak to plant in it."""

import numpy as np
import pandas as pd

from knowable.checks import all_checks

DAY = pd.Timedelta(days=1)
PLANTS, GIVEN = {}, {}
# Training code has planted leaks of its own, in watch/gallery.txt.
TABLE_CHECKS = [name for name, check in all_checks().items() if check.family != "training"]


def honest(people=150, visits=4):
    """Keyword arguments for `audit`. The test side holds new people, at later times."""
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(people), visits)
    tested = person >= 0.7 * people
    days = np.tile(np.arange(visits) * 40, people) + rng.integers(0, 30, len(person)) + 400 * tested
    rows = pd.DataFrame(
        {
            "person": [f"P{number}" for number in person],
            "seen": pd.Timestamp("2020-01-01") + days * DAY,
            **{name: rng.normal(size=len(person)).round(4) for name in "abcdef"},
            "ward": rng.choice(list("NSEW"), len(person)),
            "split": np.where(tested, "test", "train"),
        }
    )
    rows["y"] = (rows.a + rows.b - rows.c + rng.normal(0, 1.5, len(rows)) > 0).astype(int)
    labs = rows.loc[rows.index.repeat(3), ["person", "seen"]].reset_index(drop=True)
    labs["lab_date"] = labs.seen - rng.integers(3, 60, len(labs)) * DAY
    labs["lab_datetime"] = labs.lab_date + pd.Timedelta(hours=9)
    labs["ended"] = labs.lab_date + DAY
    source = {"source": labs, "link": ["person", "seen"], "time": "lab_date", "end": "ended"}
    return {
        "data": rows,
        "key": ["person", "seen"],
        "entity": "person",
        "time": "seen",
        "target": "y",
        "split": "split",
        "claim": "new-entities-later",
        "history": "90d",
        "horizon": "30d",
        "events": {"labs": source},
        "site": "ward",
        "columns": dict.fromkeys("abcdef", "before"),
    }


def twin_of(check):
    """The honest study, with whatever more the check needs declared."""
    study = honest()
    GIVEN.get(check, id)(study)
    return study


def plant(check, verdict, given=None, **counts):
    def register(change):
        PLANTS[check] = (change, verdict, counts)
        if given:
            GIVEN[check] = given
        return change

    return register


def labs_of(study):
    return study["events"]["labs"]["source"]


@plant("duplicate-key", "violation", rows=6, keys=3)
def join_fans_out(study):
    study["data"] = pd.concat([study["data"], study["data"].head(3).assign(a=9.0)])


@plant("missing-key", "unchecked", rows=2)
def people_unknown(study):
    study["data"].loc[[0, 5], "person"] = None


@plant("id-mismatch", "unchecked", entities=1, rows=4)
def one_person_in_lower_case(study):
    study["data"].loc[4, "person"] = "p1"


@plant("dominant-entities", "suspect")
def placeholder_person(study):
    study["data"].loc[:250, "person"] = "guest"


@plant("late-events", "violation", rows=7, at=7, after=0, entities=1)
def day_zero_let_in(study):
    labs = labs_of(study)
    labs.loc[:6, "lab_date"] = labs.seen


@plant("stale-events", "violation", rows=2)
def window_has_no_start(study):
    labs = labs_of(study)
    labs.loc[:1, "lab_date"] = labs.seen - 91 * DAY
    labs.loc[2:5, "lab_date"] = labs.seen - 90 * DAY


@plant("open-intervals", "suspect", rows=3)
def still_running(study):
    labs = labs_of(study)
    labs.loc[:2, "ended"] = labs.seen + DAY
    labs.loc[3:8, "ended"] = labs.seen


@plant("backdated-events", "violation", rows=4)
def stamped_at_discharge(study):
    labs = labs_of(study)
    labs.loc[:3, "lab_datetime"] = labs.seen + pd.Timedelta(hours=30)


@plant("entity-overlap", "violation", entities=1, rows=3)
def one_visit_in_training(study):
    study["data"].loc[599, "split"] = "train"


def sites_held_out(study):
    rows = study["data"]
    rows["ward"] = np.where(rows.split == "test", "T", "L") + (rows.index // 20).astype(str)
    study["claim"] = "new-sites"


@plant("site-overlap", "violation", given=sites_held_out, sites=1, rows=4)
def one_person_from_a_training_site(study):
    study["data"].loc[596:, "ward"] = "L0"


@plant("time-order", "violation", training_rows=1)
def trained_on_the_future(study):
    study["data"].loc[0, "seen"] = pd.Timestamp("2030-01-01")


@plant("horizon-overlap", "violation", training_rows=1)
def label_reaches_across(study):
    rows = study["data"]
    rows.loc[0, "seen"] = rows.seen[rows.split == "test"].min() - 30 * DAY
    rows.loc[4, "seen"] = rows.seen[rows.split == "test"].min() - 31 * DAY


@plant("duplicate-rows", "suspect", rows=5)
def oversampled_before_the_split(study):
    study["data"].loc[595:, list("abcdef")] = study["data"].loc[:4, list("abcdef")].to_numpy()


@plant("unknowable-column", "violation")
def sorted_as_after(study):
    study["columns"]["f"] = {"bin": "after", "why": "Coded at billing."}


@plant("unsorted-column", "suspect")
def added_after_the_review(study):
    del study["columns"]["f"]


@plant("dominant-column", "suspect")
def noisy_copy_of_the_label(study):
    study["data"]["f"] = study["data"].y + study["data"].f * 0.3


@plant("follow-up-time", "suspect")
def time_to_the_event(study):
    rows = study["data"]
    rows["days_to_event"] = (np.exp(rows.f) * np.where(rows.y == 1, 100, 200)).round()


def treated_before(study):
    study["data"]["treated_on"] = study["data"].seen - 9 * DAY
    del study["columns"]


@plant("late-date", "suspect", given=treated_before, rows=5)
def treated_after_the_visit(study):
    study["data"].loc[:4, "treated_on"] += 10 * DAY


@plant("related-column", "suspect")
def same_later_form(study):
    rows = study["data"]
    rows["exit_survey_mood"] = rows.y + rows.f.sample(frac=1, random_state=0).to_numpy() * 0.3
    rows["exit_survey_pages"] = np.arange(len(rows)) % 7


@plant("pure-value", "suspect")
def recorded_on_arrival(study):
    rows = study["data"]
    rows["f"] = np.where((rows.y == 0) & (rows.f > 0.5), "parked", "none")


@plant("telling-nulls", "suspect")
def filled_in_only_for_cases(study):
    rows = study["data"]
    rows["f"] = rows.f.where((rows.y == 1) & (rows.e > 0.3))


@plant("target-arithmetic", "suspect")
def total_holds_the_target(study):
    rows = study["data"]
    rows["y"] = rows.a + rows.f
    rows["f"] = rows.y + rows.d + rows.e


@plant("target-copy", "violation", rows=600)
def status_is_the_label(study):
    study["data"]["f"] = study["data"].y.map({0: "home", 1: "back"})


@plant("telling-identifier", "suspect")
def numbered_by_label(study):
    study["data"]["f"] = study["data"].y.rank(method="first")


@plant("future-derived", "violation")
def next_visit_read(study):
    study["data"]["f"] = study["data"].groupby("person").a.shift(-1)


@plant("too-good", "clear")
def an_easy_task(study):
    rows = study["data"]
    rows["y"] = ((rows.a > 0) ^ (rows.b > 0.3)).astype(int)


@plant("site-shortcut", "suspect")
def one_ward_takes_the_sickest(study):
    rows = study["data"]
    rows.loc[(rows.y == 1) & (rows.f > 0), "ward"] = "N"


@plant("few-entities", "suspect", entities=6, rows=180)
def six_people_tested(study):
    rows = study["data"]
    rows.loc[rows.split == "test", "person"] = [f"P{200 + number // 30}" for number in range(180)]


@plant("near-duplicates", "suspect", rows=8, clusters=8)
def augmented_before_the_split(study):
    study["data"].loc[592:, list("abcdef")] = (
        study["data"].loc[:7, list("abcdef")].to_numpy() + 0.001
    )


@plant("synthetic-rows", "violation", rows=40, held_out=40)
def interpolated_before_the_split(study):
    rows, columns = study["data"], list("abcdef")
    parents = rows.loc[(rows.y == 1) & (rows.split == "train"), columns].to_numpy()
    distances = np.linalg.norm(parents[:40, None] - parents, axis=2)
    neighbours = parents[distances.argsort(axis=1)[:, 1]]
    shares = np.random.default_rng(1).uniform(0.1, 0.9, (40, 1))
    rows.loc[560:, columns] = (parents[:40] + shares * (neighbours - parents[:40])).round(4)
    rows.loc[560:, "y"] = 1


@plant("hidden-groups", "suspect")
def siblings_on_both_sides(study):
    rows, rng = study["data"], np.random.default_rng(1)
    rows["family_id"] = rows.index // 4 % 40
    rows[list("abcdef")] += 2 * rng.normal(size=(40, 6))[rows.family_id]
    rows["y"] = rng.integers(2, size=40)[rows.family_id]


def counted_labs(study):
    study["data"]["f"] = 3
    study["columns"]["f"] = {"from": "labs", "aggregate": "count", "window": "90d"}


@plant("late-feature", "violation", counted_labs, rows=3, entities=1)
def counted_through_day_zero(study):
    day_zero_let_in(study)


def visits_in_2021(study):
    study["data"]["f"] = 0
    study["columns"]["f"] = {"period": ["2021-01-01", "2021-12-31"]}


@plant("impossible-feature", "violation", visits_in_2021, rows=2)
def filled_in_for_everyone(study):
    study["data"].loc[:1, "f"] = 4


@plant("work-up", "suspect")
def biopsy_before_the_diagnosis(study):
    cases = study["data"].query("y == 1")[["person", "seen"]]
    tests = cases.assign(lab_date=cases.seen - 2 * DAY)
    study["events"]["labs"]["source"] = pd.concat([labs_of(study), tests])


def dated_outcomes(study):
    rows = study["data"]
    rows["came"] = (rows.seen + (rows.index % 30 + 1) * DAY).where(rows.y == 1)
    study["outcome"] = {"time": "came", "observed_until": "2022-01-01"}


@plant("outcome-before-moment", "violation", dated_outcomes, rows=2)
def already_ill(study):
    rows = study["data"]
    rows.loc[:1, "came"] = rows.seen - rows.index * DAY


@plant("immature-label", "violation", dated_outcomes, rows=1)
def follow_up_cut_short(study):
    rows = study["data"]
    rows.loc[:2, "seen"] = pd.to_datetime(["2021-12-03", "2021-12-02", "2021-12-20"])
    rows.loc[:2, "y"] = [0, 0, 1]


def labelled_stays(study):
    rows = study["data"]
    rows["stay"], rows["closed"] = rows.index, rows.seen + 5 * DAY
    labs_of(study)["stay"] = labs_of(study).index // 3
    study |= {"episode": "stay", "labelled_at": "closed"}


@plant("reopened-episode", "violation", labelled_stays, rows=2)
def charged_after_closing(study):
    labs = labs_of(study)
    labs.loc[:3, "lab_date"] = labs.seen + 6 * DAY
    labs.loc[4:9, "lab_date"] = labs.seen + 5 * DAY


@plant("label-dependent-moment", "suspect")
def controls_dated_at_the_extraction(study):
    study["data"].loc[study["data"].y == 0, "seen"] = pd.Timestamp("2022-01-01")


def active_people(study):
    study["population"] = {"from": "labs", "active_within": "90d"}


@plant("hindsight-cohort", "violation", active_people, rows=1)
def active_only_afterwards(study):
    labs = labs_of(study)
    labs.loc[:2, "lab_date"] = labs.seen + DAY


def served(study):
    study["serving"] = {"source": study["data"].drop(columns=["y", "split"])[:50]}


@plant("serving-mismatch", "violation", served, rows=50, several=50)
def served_by_person(study):
    study["serving"]["source"] = study["serving"]["source"].drop(columns="seen")


def squared(study):
    study["function"] = lambda rows, _: rows[["person", "seen"]].assign(g=rows.a**2)


@plant("reads-future", "violation", squared)
def code_reads_the_next_visit(study):
    study["function"] = lambda rows, _: rows.assign(g=rows.groupby("person").a.shift(-1))


@plant("reads-test", "violation", squared, rows=420)
def code_centres_on_everything(study):
    study["function"] = lambda rows, _: rows.assign(g=rows.a - rows.a.mean())


def coded_labs(study):
    labs_of(study)["code"] = "sodium"
    study["events"]["labs"]["concept"] = "code"
    family = pd.DataFrame({"parent": ["injury", "concussion"], "child": ["concussion", "blackout"]})
    study["hierarchy"] = {"source": family, "targets": "concussion"}


@plant("concept-hierarchy", "violation", coded_labs, rows=5, entities=1)
def a_kind_of_the_target(study):
    labs_of(study).loc[:4, "code"] = "blackout"
