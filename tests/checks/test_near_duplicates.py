import numpy as np
import pandas as pd
import pytest
from copies import listings, pair_scores, photographs
from PIL import Image

import knowable
from knowable.grouping.near_copies.null_distribution import valley_below


def clusters(rows, **declared):
    return knowable.split(rows, cluster_column="cluster", **declared).examples.cluster


def audited(rows, only="near-duplicates", **declared):
    sides = np.where(np.random.default_rng(0).random(len(rows)) < 0.25, "test", "train")
    return knowable.audit(rows.assign(split=sides), split="split", only=only, **declared)


@pytest.mark.parametrize("terse", [False, True])
def test_reposted_listings(terse):
    rows, truth = listings(1500, terse=terse)
    assert min(pair_scores(truth, clusters(rows))) >= 0.95
    assert audited(listings(1500, 0, terse=terse)[0]).verdict == "clear"
    finding = audited(rows)["near-duplicates"]
    assert finding.rows().cluster.nunique() == finding.counts["clusters"] > 50
    repaired = knowable.split(rows).examples
    assert knowable.audit(repaired, split="split", only="near-duplicates").verdict == "clear"


def test_the_bar_is_lowered_only_through_copies():
    rng = np.random.default_rng(0)
    chance, copies = 5 + rng.exponential(2, 200_000), rng.normal(36, 3, 30_000)
    scores = np.append(chance, copies)
    valley = valley_below(34, scores, 30_000)
    assert np.mean(copies >= valley) > 0.99
    assert np.sum(chance >= valley) < 0.001 * len(copies)
    assert valley_below(22, chance, 300) == 22


@pytest.mark.parametrize("copies", [2, 5, 30])
def test_rows_augmented_with_noise(copies):
    rng = np.random.default_rng(0)
    truth = np.repeat(range(100), copies)
    rows = pd.DataFrame(rng.normal(size=(100, 12))[truth] + rng.normal(0, 0.01, (len(truth), 12)))
    assert min(pair_scores(truth, clusters(rows))) >= 0.95


@pytest.mark.parametrize(("columns", "levels"), [(4, 3), (8, 4), (20, 2), (5, 40)])
def test_coarse_rows_coincide_by_chance(columns, levels):
    rng = np.random.default_rng(0)
    common = rng.integers(levels, size=(2000, 1))
    cells = np.where(
        rng.random((2000, columns)) < 0.5, common, rng.integers(levels, size=(2000, columns))
    )
    assert audited(pd.DataFrame(cells)).verdict == "clear"


def test_one_much_repeated_row_hides_nothing():
    rows, truth = listings(600)
    padded = pd.concat([rows, rows.iloc[[0] * 5400]], ignore_index=True)
    assert min(pair_scores(truth, clusters(padded)[:600])) >= 0.95


def test_exact_copies_are_one_finding():
    rows = listings(400, 0)[0].drop(columns="listing")
    report = audited(pd.concat([rows, rows[:80]]), ["near-duplicates", "duplicate-rows"])
    assert report["near-duplicates"].shown_under == "duplicate-rows"


def test_the_study_names_the_stable_columns():
    rows, truth = listings(600)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 30))).add_prefix("x")
    found = clusters(rows.join(noise), duplicates={"text": "description", "columns": "area"})
    assert min(pair_scores(truth, found)) >= 0.95


def test_gaps_count_neither_way():
    rows, truth = listings(800)
    blanked = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.1)
    assert min(pair_scores(truth, clusters(blanked))) >= 0.95


def test_a_chain_is_reported_and_not_used():
    words = listings(60, 0)[0].description.str.cat(sep=" ").split()
    draft, drafts = words[:40], []
    for version in range(300):
        for edit in range(3 * version, 3 * version + 3):
            draft[edit * 7 % 40] = words[40 + edit]
        drafts.append(" ".join(draft))
    rows = pd.DataFrame({"text": drafts})
    assert audited(rows)["near-duplicates"].counts["chained"] == len(rows)
    assert "Not kept whole: a chain of 300 rows" in str(knowable.split(rows))


@pytest.mark.parametrize("spell", [list, lambda vector: str(vector.tolist())])
def test_embeddings(spell):
    rng = np.random.default_rng(0)
    originals = rng.normal(size=(8, 48))[rng.integers(8, size=600)] + rng.normal(0, 0.5, (600, 48))
    truth = np.append(range(600), range(100))
    vectors = originals[truth] + rng.normal(0, 0.05, (700, 48))
    rows = pd.DataFrame({"vector": list(map(spell, vectors))})
    assert pair_scores(truth, clusters(rows)) == (1, 1)
    assert audited(rows[:600]).verdict == "clear"


def test_photographs_and_files_that_cannot_be_read(tmp_path):
    paths, truth = photographs(tmp_path)
    rows = pd.DataFrame({"image": paths})
    assert min(pair_scores(truth, clusters(rows))) >= 0.95
    assert audited(rows[::4]).verdict == "clear"
    (tmp_path / "0.jpg").write_text("not a picture")
    (tmp_path / "4.jpg").unlink()
    report = audited(rows[::4])
    assert (report.verdict, report["near-duplicates"].counts["unchecked"]) == ("unchecked", 2)
    assert paths[4] in report["near-duplicates"].message
    assert "4.jpg" not in str(report.to_dict())


def test_sixteen_bit_scans_are_not_all_one_picture(tmp_path):
    for number, pixels in enumerate(np.random.default_rng(0).integers(300, 4000, (12, 16, 16))):
        Image.fromarray(pixels.astype("uint16")).save(tmp_path / f"{number}.png")
    rows = pd.DataFrame({"scan": [f"{number}.png" for number in range(12)]})
    assert audited(rows, duplicates={"folder": tmp_path}).verdict == "clear"
