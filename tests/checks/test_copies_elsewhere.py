"""Copies in another position or form. Each count is held against a plain search of the rows."""

import numpy as np
import pandas as pd
import pytest
from copies import (
    WORDS,
    cut_in_time,
    edges,
    lag_windows,
    league,
    mutated,
    readings,
    sentences,
    sequences,
    shuffled,
)
from sklearn.datasets import load_digits, make_blobs
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import knowable

COPIES = ["duplicate-rows", "near-duplicates"]
AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
SWAP = {"one": "other", "other": "one"}
WHERE = ["series", "start"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def found(rows, **declared):
    """The findings that a reader sees."""
    split = {} if "cv" in declared else {"split": "split"}
    report = knowable.audit(rows, only=COPIES, **split, **declared)
    return [f for f in report.findings if f.needs_attention and not f.shown_under]


def only_finding(rows, says, **declared):
    (finding,) = found(rows, **declared)
    assert finding.verdict == "suspect"
    assert says in finding.message
    assert len(finding.rows()) == finding.counts["rows"]
    return finding


def split_again(rows, **declared):
    examples = knowable.split(rows, split="split", **declared).examples
    assert not found(examples, **declared)
    return examples


def sides(training, held_out, name="text"):
    labels = ["train"] * len(training) + ["test"] * len(held_out)
    return pd.DataFrame({name: [*training, *held_out], "split": labels})


def overlapping(rows, length):
    """How many held-out windows share a value with a training window."""
    pairs = rows[rows.split == "test"].reset_index().merge(rows[rows.split == "train"], on="series")
    return pairs["index"][(pairs.start_x - pairs.start_y).abs() < length].nunique()


WINDOWS = {
    "lags": (lambda rng: [readings(400)], 10, 1),
    "wide stride": (lambda rng: [readings(3000, decimals=3)], 10, 8),
    "random walk": (lambda rng: [readings(400, memory=1)], 12, 1),
    "two lags": (lambda rng: [readings(400, decimals=4)], 2, 1),
    "counts": (lambda rng: [rng.poisson(6, 500)], 14, 1),
    "flags": (lambda rng: [rng.integers(2, size=300)], 36, 1),
    "short series": (lambda rng: [readings(18, seed, decimals=2) for seed in range(40)], 6, 1),
    "tokens": (lambda rng: [sentences(rng, 1, 900, 900)[0].split()], 8, 2),
}


@pytest.mark.parametrize("kind", WINDOWS)
def test_windows_leak_if_shuffled_and_not_if_cut_in_time(kind, rng):
    series, width, stride = WINDOWS[kind]
    windows = lag_windows(series(rng), width, stride)
    windows.insert(0, "other", rng.normal(size=len(windows)))
    rows, declared = shuffled(windows), {"target": "next", "ignore": WHERE}
    finding = only_finding(rows, "overlapping windows", **declared)
    assert finding.counts["rows"] == overlapping(rows, width + 1)
    assert not found(cut_in_time(windows), **declared)


@pytest.mark.parametrize("kind", ["lags", "wide stride", "counts", "short series"])
@pytest.mark.parametrize(
    "save", [lambda cells: cells.astype("float32"), lambda cells: cells.round(6)]
)
def test_windows_that_were_scaled_column_by_column(kind, save, rng):
    series, width, stride = WINDOWS[kind]
    windows = lag_windows(series(rng), width, stride)
    lags = windows.columns[:width]
    windows[lags] = save(StandardScaler().fit(windows[lags][::2]).transform(windows[lags]))
    rows, declared = shuffled(windows), {"target": "next", "ignore": WHERE}
    finding = only_finding(rows, "overlapping windows", **declared)
    assert finding.counts["rows"] == overlapping(rows, width + 1)
    assert not found(cut_in_time(windows), **declared)


def test_windows_whose_columns_were_partly_scaled_alike():
    windows = lag_windows([readings(400)], 10)
    lags = windows.columns[:10]
    windows.loc[0, "t0"] = 200
    windows[lags] = MinMaxScaler().fit_transform(windows[lags])
    rows = shuffled(windows)
    finding = only_finding(rows, "`t0` to `next`", target="next", ignore=WHERE)
    assert finding.counts["rows"] == overlapping(rows, 11)


def test_windows_in_alphabetical_order_and_without_their_label():
    windows = lag_windows([readings(400)], 12)
    rows = shuffled(windows.assign(next=windows.next > 50))
    finding = only_finding(rows[sorted(rows.columns)], "`t0` to `t11`", target="next", ignore=WHERE)
    assert finding.counts["rows"] == overlapping(rows, 12)


@pytest.mark.parametrize(
    ("cv", "leaks"),
    [
        (KFold(5, shuffle=True, random_state=0), True),
        (KFold(5), False),
        (TimeSeriesSplit(4), False),
    ],
)
def test_windows_in_folds(cv, leaks):
    rows = lag_windows([readings(400)], 8).drop(columns=WHERE)
    assert len(found(rows, target="next", cv=cv)) == leaks


@pytest.mark.parametrize("spell", [" ".join, lambda words: [int(word, 36) for word in words]])
def test_windows_of_tokens_in_one_cell(spell, rng):
    windows = lag_windows([sentences(rng, 1, 2500, 2500)[0].split()], 29, 12)
    cells = [spell(words) for words in windows.drop(columns=WHERE).to_numpy().tolist()]
    windows = windows[WHERE].assign(text=cells)
    rows = shuffled(windows)
    finding = only_finding(rows, "18 consecutive tokens", ignore=WHERE)
    assert finding.counts["rows"] == overlapping(rows, 30)
    assert not found(cut_in_time(windows), ignore=WHERE)
    assert not overlapping(split_again(rows, ignore=WHERE), 30)


def test_a_repair_leaves_gaps_between_blocks_of_windows(tmp_path):
    shuffled(lag_windows([readings(600)], 8)).to_csv(file := tmp_path / "rows.csv", index=False)
    declared = {"target": "next", "split": "split", "ignore": WHERE}
    knowable.repair(file, tmp_path / "out", suspects=True, **declared)
    rows = pd.read_csv(tmp_path / "out" / "examples.csv")
    assert not overlapping(rows, 9)
    assert 0.1 < np.mean(rows.split == "test") < 0.35
    assert np.mean(rows.split == "excluded") < 0.2
    assert knowable.audit(tmp_path / "out" / "study.toml", only=COPIES).verdict == "clear"


def test_rows_that_are_separate_series_are_no_windows():
    rows = pd.DataFrame([readings(10, seed, decimals=0) for seed in range(1000)]).add_prefix("t")
    assert not found(shuffled(rows))


def questions_and_documents(rng, quoted):
    questions, documents = sentences(rng, 60, 14, 24), sentences(rng, 100, 60, 120)
    for at in range(quoted):
        words = documents[at].split()
        documents[at] = " ".join([*words[:30], questions[at].upper() + "?", *words[30:]])
    return questions, documents


@pytest.mark.parametrize("quoted", [1, 20])
def test_text_inside_longer_text_either_way_round(quoted, rng):
    questions, documents = questions_and_documents(rng, quoted)
    for rows in (sides(documents, questions), sides(questions, documents)):
        assert only_finding(rows, "stands inside").counts["rows"] == quoted
    split_again(rows, duplicates={"text": "text"})


def test_a_question_in_another_column(rng):
    questions, documents = questions_and_documents(rng, 10)
    rows = sides(documents, sentences(rng, 60, 60, 120), "document")
    rows["question"] = [*sentences(rng, 100, 14, 24), *questions]
    assert only_finding(rows, "stands inside").counts["rows"] == 10


def test_boilerplate_and_a_rows_own_title_are_no_copies(rng):
    questions, documents = questions_and_documents(rng, 0)
    (footer,) = sentences(rng, 1, 25, 25)
    signed = [f"{text} {footer}" if at % 4 else text for at, text in enumerate(documents)]
    assert not found(sides(signed, [*questions, footer]))
    titles = [" ".join(text.split()[5:20]) for text in documents]
    assert not found(shuffled(pd.DataFrame({"text": documents, "title": titles})))


@pytest.mark.parametrize(
    ("alphabet", "shortest", "longest", "count"),
    [(AMINO_ACIDS, 14, 39, 400), ("ACGT", 60, 60, 2500), ("CNOcn()=1", 25, 40, 400)],
)
def test_sequences_a_few_letters_apart(alphabet, shortest, longest, count, rng):
    strings = sequences(rng, count, alphabet, shortest, longest)
    training, fresh = strings[:-80], strings[-80:]
    assert not found(sides(training, fresh))
    edited = [mutated(rng, string, alphabet, 2) for string in training[:40]]
    edited = [string for string in edited if string not in training]
    rows = sides(training, fresh + edited)
    assert only_finding(rows, "a few letters").counts["rows"] == len(edited)
    split_again(rows)


def test_large_families_of_sequences_are_kept_whole(rng):
    family = np.repeat(range(6), 70)
    founders = sequences(rng, 6, AMINO_ACIDS, 40, 40)
    variants = [mutated(rng, founders[number], AMINO_ACIDS, 3) for number in family]
    rows = shuffled(pd.DataFrame({"protein": variants, "family": family}))
    assert only_finding(rows, "a few letters", ignore="family").counts["clusters"] == 6
    assert split_again(rows, ignore="family").groupby("family").split.nunique().max() == 1
    scan = knowable.audit(rows[rows.family == 0], split="split", ignore="family", only=COPIES)
    assert scan["near-duplicates"].verdict == "skipped"
    assert "variants of one" in str(scan)


def test_long_strings_do_not_repeat_by_chance_and_short_ones_do(rng):
    peptides = rng.choice(sequences(rng, 500, AMINO_ACIDS, 10, 20), 600)
    rows = shuffled(pd.DataFrame({"peptide": peptides}))
    repeats = rows.peptide[rows.split == "test"].isin(rows.peptide[rows.split == "train"]).sum()
    (finding,) = found(rows)
    assert (finding.check, finding.counts["rows"]) == ("duplicate-rows", repeats)
    assert not found(shuffled(pd.DataFrame({"site": sequences(rng, 2000, "ACGT", 8, 8)})))


def test_primers_and_serial_numbers_are_not_near(rng):
    reads = [
        f"ACGTTGCATGCAAGTCCGTA{s}TTGACCGTAGGCTAACGT" for s in sequences(rng, 400, "ACGT", 24, 24)
    ]
    rows = pd.DataFrame({"read": reads, "sample": [f"SAMPLE{at:08}" for at in range(400)]})
    assert not found(shuffled(rows))


def reversed_across(rows):
    training = rows[rows.split == "train"]
    trained = set(zip(training.other, training.one, strict=True))
    tested = rows[rows.split == "test"]
    return sum(pair in trained for pair in zip(tested.one, tested.other, strict=True))


@pytest.mark.parametrize(
    "reverse",
    [
        lambda pairs: pairs,
        lambda pairs: pairs[:40],
        lambda pairs: pairs[pairs.y == 1],
        lambda pairs: pairs.assign(y=1 - pairs.y),
    ],
    ids=["all", "some", "real edges", "label turned over"],
)
def test_pairs_with_their_ends_swapped(reverse, rng):
    pairs = edges(rng, 400, 300)
    rows = shuffled(pd.concat([pairs, reverse(pairs).rename(columns=SWAP)]))
    assert only_finding(rows, "swapped", target="y").counts["rows"] == reversed_across(rows)
    assert not reversed_across(split_again(rows, target="y"))


def test_matches_that_were_mirrored_beside_return_matches(rng):
    games = league(rng, 14, 3)
    assert not found(shuffled(games[games.season == 0]), target="y")
    names = {
        "home": "away",
        "away": "home",
        "home_rating": "away_rating",
        "away_rating": "home_rating",
    }
    games["day"] = rng.permutation(len(games)) // 2
    rows = shuffled(pd.concat([games, games.rename(columns=names).assign(y=1 - games.y)]))
    assert "turns over" in only_finding(rows, "swapped", target="y").message


def test_directed_pairs_are_no_copies(rng):
    pairs = edges(rng, 600, 300)
    returned = pairs[pairs.y == 1][:90].rename(columns=SWAP)
    assert not found(shuffled(pd.concat([pairs, returned])), target="y")
    origin, destination = rng.integers(30, size=(2, 1500))
    place = rng.random(30) * 3000
    miles = np.abs(place[origin] - place[destination]).round()
    flights = pd.DataFrame(
        {"origin": WORDS[origin], "destination": WORDS[destination], "miles": miles}
    )
    flights = flights.assign(hour=rng.integers(24, size=1500), y=miles > 1000)
    assert not found(shuffled(flights), target="y")


@pytest.mark.parametrize("noise", [0, 60, 120])
@pytest.mark.parametrize("loads", [20, 50, 10_000])
def test_routes_whose_label_follows_the_distance(noise, loads, rng):
    one, other = np.nonzero(1 - np.eye(30))
    place = rng.random((30, 2)) * 2000
    km = np.linalg.norm(place[one] - place[other], axis=1).round()
    routes = pd.DataFrame({"one": WORDS[one], "other": WORDS[other], "km": km})
    routes["load"] = rng.integers(loads, size=len(km)) / loads
    routes["y"] = km + rng.normal(0, noise, len(km)) > 1000
    assert not found(shuffled(routes), target="y")
    outward = routes[one < other]
    rows = shuffled(pd.concat([outward, outward.rename(columns=SWAP)]))
    assert only_finding(rows, "swapped", target="y").counts["rows"] == reversed_across(rows)


def test_swapped_pairs_with_a_feature_that_was_measured_again(rng):
    pairs = edges(rng, 400, 300)
    pairs["similarity"] = pairs.y + rng.normal(0, 0.5, 400)
    rows = shuffled(pd.concat([pairs, pairs.rename(columns=SWAP)]).assign(dose=rng.random(800)))
    assert only_finding(rows, "swapped", target="y").counts["rows"] == reversed_across(rows)


@pytest.mark.parametrize(
    ("count", "columns", "noise"), [(60, 4, 0.01), (300, 2, 0.0003), (500, 6, 0.05), (60, 60, 0.1)]
)
def test_jittered_rows(count, columns, noise, rng):
    originals = rng.normal(size=(count, columns)) * 10.0 ** rng.integers(4, size=columns)
    source = np.append(np.arange(count), rng.integers(count, size=count // 2))
    cells = originals[source]
    cells[count:] += rng.normal(0, noise, (count // 2, columns)) * originals.std(axis=0)
    rows = shuffled(pd.DataFrame(cells).add_prefix("x").assign(source=source))
    expected = rows.source[rows.split == "test"].isin(rows.source[rows.split == "train"]).sum()
    # In two columns, a stranger may come as close as a copy.
    assert (
        expected
        <= only_finding(rows, "training row", ignore="source").counts["rows"]
        <= 1.05 * expected
    )
    assert split_again(rows, ignore="source").groupby("source").split.nunique().max() == 1
    assert not found(shuffled(pd.DataFrame(originals).add_prefix("x")))


def test_noise_on_pixels_that_are_mostly_blank(rng):
    pixels = load_digits().data[:500]
    noisy = pixels[:150] + rng.normal(0, 0.2, (150, 64))
    rows = pd.DataFrame(np.vstack([pixels, noisy])).add_prefix("p")
    rows["split"] = ["train"] * 500 + ["test"] * 150
    assert only_finding(rows, "noise").counts["rows"] == 150


def test_classes_that_lie_far_apart_are_no_copies():
    cells, _ = make_blobs(90, 4, centers=6, cluster_std=0.5, random_state=0)
    assert not found(shuffled(pd.DataFrame(cells).add_prefix("x")))
