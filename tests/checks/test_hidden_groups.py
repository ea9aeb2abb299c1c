import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, LeaveOneOut, StratifiedKFold
from sklearn.neighbors import KNeighborsRegressor

import knowable

PERSON = np.repeat(range(40), 12)


def recordings(noise=0.7):
    """Each person has a voice of their own, and a label that nothing predicts."""
    rng = np.random.default_rng(0)
    voices = rng.normal(size=(40, 8))[PERSON] + rng.normal(0, noise, (len(PERSON), 8))
    return pd.DataFrame(voices).add_prefix("x").assign(y=rng.integers(2, size=40)[PERSON])


def proposed(rows, **declared):
    return knowable.audit(rows, target="y", only="hidden-groups", **declared)["hidden-groups"]


@pytest.mark.parametrize(
    "spell", ["{}", "S{}", "{}_{}", "rec_{1}_S{0}", "P{}v{}", "data/{}/{}.wav"]
)
def test_the_printed_line_declares_the_person(spell):
    rows = recordings().assign(id=[spell.format(p, n % 12) for n, p in enumerate(PERSON)])
    rows = rows.sample(frac=1, random_state=0)
    finding = proposed(rows)
    assert (finding.verdict, finding.columns) == ("suspect", ("id",))
    line = tomllib.loads(finding.remedy.partition("[examples]: ")[2])
    report = knowable.audit(rows, target="y", only="hidden-groups", **line)
    assert (report.entities, report.verdict) == (40, "clear")


def test_runs_of_rows():
    weight = np.random.default_rng(1).normal(70, 9, 40)[PERSON]
    finding = proposed(recordings().assign(weight=weight))
    assert "40 runs" in finding.message
    assert finding.figures["by_row"] > 0.9 > 0.7 > finding.figures["by_group"]


def test_fingerprints_are_split_and_priced():
    rows = recordings(0.2).sample(frac=1, random_state=0)
    assert "tight clusters" in proposed(rows).message
    assert 35 <= proposed(rows).counts["entities"] <= 40
    repaired = knowable.split(rows, target="y").examples
    assert repaired.split.groupby(PERSON[repaired.index]).nunique().max() == 1
    assert proposed(repaired, split="split").verdict == "clear"
    price = knowable.audit(rows, target="y", price=True, only="hidden-groups").price
    assert price.reported.value > 0.95
    assert price.steps[-1].difference.high < -0.05


def test_an_identifier_that_the_model_can_memorise():
    rows = recordings(noise=20).assign(subject=PERSON)
    assert proposed(rows).columns == ("subject",)
    # Without the column a quick model gains nothing, but the rows are still 40 people's.
    assert proposed(rows, ignore="subject").figures["correlation"] > 0.9


def test_a_region_is_no_entity():
    rows = recordings().assign(region=[f"R{p}" for p in PERSON]).sample(frac=1, random_state=0)
    assert proposed(rows).verdict == "clear"


def test_people_whose_label_is_truly_predictable():
    rows = recordings().assign(patient=PERSON)
    assert (
        proposed(
            rows.assign(y=rows.x0 + rows.x1 + np.random.default_rng(1).normal(0, 0.7, len(rows)))
        ).verdict
        == "clear"
    )


def sides(units, seed=0):
    """Holds out a quarter of the units."""
    units = np.asarray(units)
    return np.where(
        np.random.default_rng(seed).permutation(units.max() + 1)[units] % 4, "train", "test"
    )


def clustered(groups, rows_each, signature=0.0, effect=1.0):
    """Each group moves the features by its `signature`, and the target by its `effect`."""
    rng, group = np.random.default_rng(0), np.repeat(range(groups), rows_each)
    own = rng.normal(size=(len(group), 5))
    y = own[:, 0] + effect * rng.normal(size=groups)[group] + rng.normal(size=len(group))
    features = own + signature * rng.normal(size=(groups, 5))[group]
    return pd.DataFrame(features).add_prefix("f").assign(y=y), group


def survey(east="lon", north="lat", effect=2.0, scale=1):
    """Records from 40 small areas, in no order."""
    rng = np.random.default_rng(0)
    area = rng.integers(40, size=600)
    points = scale * (rng.uniform(30, 45, (40, 2))[area] + rng.normal(0, 0.02, (600, 2)))
    rain = rng.normal(size=600)
    found = rain + effect * rng.normal(size=40)[area] + rng.normal(size=600)
    return pd.DataFrame({east: points[:, 0], north: points[:, 1], "rain": rain, "y": found}), area


def test_a_split_is_judged_and_not_a_refold():
    rows = recordings().assign(subject=PERSON)
    leaky = rows.assign(split=sides(range(len(rows))))
    finding = proposed(leaky, split="split")
    assert (finding.verdict, finding.counts["rows"]) == ("suspect", 120)
    assert "on this split" in finding.message
    assert proposed(rows.assign(split=sides(PERSON)), split="split").verdict == "clear"


def test_one_subject_on_both_sides():
    rows = recordings().assign(subject=PERSON, split=sides(PERSON))
    rows.loc[rows.index[rows.split == "train"][:3], "split"] = "test"
    finding = proposed(rows, split="split")
    assert (finding.verdict, finding.counts["rows"], finding.counts["entities"]) == (
        "suspect",
        3,
        1,
    )


def test_folds():
    rows = recordings(0.2).iloc[::2]
    assert proposed(rows, cv=StratifiedKFold(5, shuffle=True, random_state=0)).verdict == "suspect"
    assert proposed(rows, cv=LeaveOneOut()).verdict == "suspect"
    assert proposed(rows, cv=list(GroupKFold(5).split(rows, groups=PERSON[::2]))).verdict == "clear"


def test_a_unit_that_is_whole_hides_no_larger_one():
    rows, site = clustered(12, 60, signature=2, effect=2)
    rows = rows.assign(site=site, patient_id=rows.index // 3)
    rows["split"] = sides(rows.patient_id)
    assert proposed(rows, split="split").columns == ("site",)
    repaired = knowable.split(rows, target="y", split="split").examples
    assert repaired.groupby("site").split.nunique().max() == 1
    assert proposed(repaired, split="split").verdict == "clear"


@pytest.mark.parametrize(("held_out", "verdict"), [("trials", "clear"), ("rows", "suspect")])
def test_numbers_that_recur_in_unrelated_subjects(held_out, verdict):
    rng, trial = np.random.default_rng(0), np.repeat(range(90), 8)
    signals = rng.normal(size=(90, 6))[trial] + rng.normal(0, 0.5, (720, 6))
    rows = pd.DataFrame(signals).add_prefix("band").assign(y=rng.integers(3, size=90)[trial])
    rows = rows.assign(subject=trial // 15, trial=trial % 15)
    rows["split"] = sides(trial if held_out == "trials" else range(720))
    assert proposed(rows, split="split", ignore=["subject", "trial"]).verdict == verdict


def test_clusters_that_only_the_training_side_has():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(400, 5))).add_prefix("x")
    rows = rows.assign(y=(rng.random(400) < 0.15).astype(int), split=sides(range(400)))
    extra = pd.concat([rows.query("y == 1 and split == 'train'")] * 12)
    extra[rows.columns[:5]] += rng.normal(0, 0.03, (len(extra), 5))
    oversampled = pd.concat([rows, extra]).sample(frac=1, random_state=0)
    assert proposed(oversampled.drop(columns="split")).verdict == "suspect"
    assert proposed(oversampled, split="split").verdict == "clear"


@pytest.mark.parametrize(
    ("east", "north", "scale"),
    [
        ("decimalLongitude", "decimalLatitude", 1),
        ("X_coord", "Y_coord", 1e5),
        ("easting", "northing", 1e4),
    ],
)
def test_places_that_lie_close_together(east, north, scale):
    rows, _ = survey(east, north, scale=scale)
    rows.loc[::50, east] = None
    assert {*proposed(rows).columns} == {east, north}


def test_places_are_judged_on_the_split_and_repaired():
    rows, area = survey()
    assert proposed(rows.assign(split=sides(area)), split="split").verdict == "clear"
    rows["split"] = sides(range(600))
    assert proposed(rows, split="split").columns == ("lat", "lon")
    repaired = knowable.repair(rows, target="y", split="split", suspects=True)
    assert repaired.report["hidden-groups"].verdict == "clear"

    def score_of_neighbours(rows):
        training, test = (rows[rows.split == side] for side in ("train", "test"))
        model = KNeighborsRegressor().fit(training[["lat", "lon"]], training.y)
        return model.score(test[["lat", "lon"]], test.y)

    assert score_of_neighbours(rows) > 0.4 > 0.1 > score_of_neighbours(repaired.examples)


def test_places_that_say_nothing_of_the_target():
    assert proposed(survey(effect=0)[0]).verdict == "clear"


@pytest.mark.parametrize(("waves", "verdict"), [(2.5, "suspect"), (0.15, "clear")])
def test_a_map_with_no_gaps(waves, verdict):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(0, 10, (900, 2)), columns=["lat", "lon"])
    rows["y"] = np.sin(waves * rows.lat) * np.cos(waves * rows.lon) + rng.normal(0, 0.1, 900)
    assert proposed(rows).verdict == verdict


@pytest.mark.parametrize("name", ["hospital", "group", "k"])
def test_a_dozen_large_groups(name):
    rows, group = clustered(12, 50, signature=2.5, effect=2)
    assert proposed(rows.assign(**{name: group}).sample(frac=1, random_state=0)).columns == (name,)


def clouds(seed):
    """A dozen large groups in no order, which nothing names."""
    rng = np.random.default_rng(seed)
    group = rng.integers(12, size=720)
    cells = rng.normal(0, 2, (12, 6))[group] + rng.normal(0, 0.6, (720, 6))
    return pd.DataFrame(cells).add_prefix("f").assign(split=sides(range(720))), group


@pytest.mark.parametrize("seed", range(3))
def test_a_dozen_large_groups_with_no_identifier(seed):
    rows, group = clouds(seed)
    rows = rows.assign(y=group % 2, age=20 + group**2 // 2)
    finding = proposed(rows, split="split")
    assert finding.verdict == "suspect"
    assert 10 <= finding.counts["entities"] <= 12
    assert proposed(rows.assign(split=sides(group)), split="split").verdict == "clear"


def test_clouds_that_are_classes_or_kinds_or_beside_the_point():
    rows, group = clouds(0)
    # Two of the classes look the same.
    classes = np.where((group == 0) & (rows.index % 2 == 0), 12, group)
    kinds = rows.assign(species=[f"kind {chr(65 + one)}" for one in group], y=group % 2)
    follows = rows.f0 + np.random.default_rng(1).normal(size=len(rows)) > 0
    for honest in (rows.assign(y=classes), kinds, rows.assign(y=follows)):
        assert proposed(honest, split="split").verdict == "clear"


@pytest.mark.parametrize("name", ["k", "store", "product_id", "month", "payment_type_id"])
def test_a_dozen_codes_that_only_have_an_effect(name):
    rows, code = clustered(12, 50)
    assert proposed(rows.assign(**{name: code})).verdict == "clear"


@pytest.mark.parametrize("name", ["Cow", "childid", "ID", "unit"])
def test_an_identifier_that_a_quick_model_gains_little_from(name):
    rows, group = clustered(150, 4, effect=0.7)
    rows[name] = np.random.default_rng(1).permutation(9000)[group]
    finding = proposed(rows, ignore=name)
    assert finding.columns == (name,)
    assert finding.figures["by_row"] - finding.figures["by_group"] < 0.05
    assert finding.figures["correlation"] == pytest.approx(0.7**2 / (0.7**2 + 1), abs=0.12)


def test_an_identifier_whose_rows_share_nothing():
    rows, group = clustered(150, 4, effect=0)
    assert proposed(rows.assign(patient_id=group)).verdict == "clear"


def test_subjects_may_come_back_in_a_forecast():
    rows, group = clustered(150, 4, effect=0.7)
    month = rows.index % 4
    rows = rows.assign(customer=group, date=pd.Timestamp("2021") + pd.to_timedelta(30 * month, "D"))
    rows["split"] = np.where(month == 3, "test", "train")
    assert proposed(rows, split="split", ignore="customer").verdict == "clear"
    assert (
        proposed(rows, split="split", ignore="customer", claim="new-entities").verdict == "suspect"
    )


def test_runs_show_in_an_age_and_in_a_column_that_the_model_lacks():
    rng = np.random.default_rng(1)
    rows = recordings(noise=1.0)
    rows["age"] = rng.integers(30, 90, 40)[PERSON]
    rows["height"] = rng.integers(150, 200, 40)[PERSON]
    assert "runs of the same `age`" in proposed(rows.drop(columns="height")).message
    assert "`height`" in proposed(rows.drop(columns="age"), ignore="height").message


def test_a_table_that_is_sorted_by_age_has_no_hidden_groups():
    rng = np.random.default_rng(0)
    age = np.tile(np.repeat(range(20, 80), 8), 2)
    rows = pd.DataFrame({"age": age, "x": rng.normal(size=len(age))})
    rows["y"] = np.sin(age) + rows.x + rng.normal(0, 0.3, len(age))
    assert proposed(rows).verdict == "clear"
