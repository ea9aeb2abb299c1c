"""Folders laid out as people and public collections lay them out, against the truth they were made from."""

import numpy as np
import pytest
from copies import pair_scores
from scans import save

import knowable
from knowable.sources.images.decoding import Scan, as_images
from knowable.sources.images.sides import take_sides
from knowable.sources.images.subjects import find_roles
from knowable.sources.loading import load_data
from knowable.study import as_study
from knowable.tables.images import SIDE

SUBJECTS, SLICES = 24, 3

# `s` numbers the subjects, `k` does so afresh in each class, `z` is the slice and `n` the image.
WITH_SUBJECTS = [
    "{side}/{label}/patient{s:03}_slice{z:03}.png",
    "{label}/{side}/Patient {s}-{z}.png",
    "data/{Side}/{label}/pat{s}slice{z}.png",
    "{side}_images/{label}/sub-{s:02}_ses-{z}_T1w.png",
    "{side}/{side}/{label}/{s:04}/{z}.png",
    "{side}/{label}/P{s:02}/T1/img_{z}.png",
    "{side}/{s}/{label}/img_{z}.png",
    "{side}/{label}/OAS1_{s:04}_MR1_mpr-{z}_100.png",
    "{side}/{label}/ADNI_011_S_{s:04}_MR_MPRAGE_br_raw_2006_S{n}_I{n}.png",
    "{side}/{label}/BraTS20_Training_{s:03}/BraTS20_Training_{s:03}_t{z}.png",
    "{side}/{label}/BraTS-GLI-{s:05}-00{z}-t1c.png",
    "{side}/{label}/CNV-{s}7281-{z}.png",
    "{side}/{label}/person{s}_virus_{n}.png",
    "{side}/{label}/NORMAL2-IM-{s:04}-000{z}.png",
    "{side}/{label}/patient{s:05}/study{z}/view1_frontal.png",
    "{side}/{label}/LIDC-IDRI-{s:04}/nodule-0/images/slice-{z}.png",
    "{side}/{label}/40X/SOB_B_A-14-2{s:04}AB-40-00{z}.png",
    "{side}/{label}/TCGA_CS_{s:04}_19960909_{z}.png",
    "{side}/{label}/{s:08}_{z:03}.png",
    "{side}/{label}/{z:03}_{s:03}.png",
    "{side}/{label}/Y{s}_jpg.rf.{n:032x}.png",
    "{side}/{label}/Z{s:03}_{z}.png",
    "{side}/{label}/X{s:03}_slice{z}.png",
    "{side}/{label}/aug_Y{s}_0_{n}7.png",
    "{side}/{label}/aug_{s}_{z}.png",
    "{side}/{label}/aug_{z}_{s}.png",
    "{side}/{label}/augmented_{s}_{n}31.png",
    "{side}/{label}/{kind}_{s:03}_{n}00_{z}12.png",
    "{side}/{label}/{copies}IMG_{s:04}.png",
    "{side}/{label}/z{z}_{s}.png",
    "{side}/{label}/{label}_{s}_slice_{z}.png",
    "{side}/{label}/vol{s}_z{z}.png",
    "{side}/{label}/s{s:03}_{z}.png",
    "{side}/{label}/hosp{site}_{s:03}_{z}.png",
    "{side}/{label}/{name}_{z}.png",
    "{side}/{label}/{name}/{z}.png",
    "{side}/{label}/{hash}/{z}.png",
    "{side}/{label}/img_{s}_aug{z}.png",
    "{side}/{label}/img{s}_rot_{z}0.png",
    "{side}/{label}/scan{s}_png.rf.{n:032x}.png",
    "{side}/{label}/person{k}_{n}.png",
    "{side}/{label}/patient{k}_slice{z}.png",
    "{side}/{label}/{k:03}/{z}.png",
    "{label}_{side}/patient{s}_{z}.png",
    "source_{half}/{side}/{label}/{s}_{z}.png",
    "{side}/{label}/{role}{k}_{z}.png",
    "site_{site}/{side}/{label}/case_{s}_{z}.png",
]
WITHOUT_SUBJECTS = [
    "{side}/{label}/img_{i:03}.png",
    "{side}/{label}/{i}.png",
    "{side}/{label}/{label}_{i}.png",
    "{side}/{label}/{side}_{label} ({i}).png",
    "{side}/{label}/slice_{i}.png",
    "{side}/{label}/patch{i}.png",
    "{side}/{label}/x{s}_y{z}.png",
    "{side}/{label}/z{s}_ch{z}.png",
    "{side}/{label}/aug_{n}_{z}.png",
    "{side}/{label}/ISIC_{n:07}.png",
    "{side}/{label}/IMG_202001{s:02}_1200{z:02}.png",
    "{side}/{label}/img_224x224_{i}.png",
    "{side}/{label}/{Side:.2}-{label:.1}x_{i:04}.png",
]


def paths_of(template, *, by_subject=False):
    """The subject, the class and whether it is held out, for each path."""
    truth, counters = {}, {}
    for s in range(1, SUBJECTS + 1):
        label = "AD" if s % 2 else "CN"
        for z in range(SLICES):
            held_out = s > 18 if by_subject else (s + z) % 3 == 0
            side = "test" if held_out else "train"
            i = counters[side, label] = counters.get((side, label), 0) + 1
            path = template.format(
                s=s,
                k=(s + 1) // 2,
                z=z,
                n=len(truth),
                i=i,
                label=label,
                side=side,
                Side=f"{side.title()}ing",
                site="ABCDEF"[s % 6],
                half="xy"[s % 4 > 1],
                role=("control", "patient")[s % 2],
                kind=("CN", "tumor")[s % 2],
                copies="Copy of " * z,
                name=f"Mc{chr(96 + s)}ay",
                hash=np.random.default_rng(s).bytes(8).hex(),
            )
            truth[path] = s, label, held_out
    return truth


def lay_out(folder, template):
    rng, truth = np.random.default_rng(0), paths_of(template)
    for path in truth:
        save(folder / path, rng.integers(255, size=(8, 8), dtype=np.uint8))
    return truth


def roles_of(paths):
    """The sides and the other roles, with pixels that say nothing."""
    parts = [tuple(path.removesuffix(".png").split("/")) for path in paths]
    noise = np.random.default_rng(0).normal(size=(len(parts), SIDE, SIDE))
    images = as_images([], [Scan(thumbnail=thumbnail) for thumbnail in noise])
    sides, folders = take_sides(parts)
    stems = [path[-1] for path in parts]
    return sides, find_roles(folders, stems, sides, [{}] * len(parts), images)


def rows_of(source):
    data = load_data(as_study(source))
    return data.examples.table.fetch(f"FROM {data.examples.table.in_order}").to_pandas()


@pytest.mark.parametrize("by_subject", [False, True])
@pytest.mark.parametrize("template", WITH_SUBJECTS)
def test_subjects_classes_and_sides_are_read_from_paths(template, by_subject):
    truth = paths_of(template, by_subject=by_subject)
    sides, roles = roles_of(truth)
    subjects, labels, held_out = zip(*truth.values(), strict=True)
    assert pair_scores(subjects, np.unique(roles.subjects, return_inverse=True)[1]) == (1, 1)
    assert roles.classes == list(labels)
    assert [side.startswith("test") for side in sides] == list(held_out)


@pytest.mark.parametrize("template", WITHOUT_SUBJECTS)
def test_counters_are_no_subjects(template):
    truth = paths_of(template)
    roles = roles_of(truth)[1]
    assert not any(roles.subjects)
    assert roles.classes == [label for _, label, _ in truth.values()]


def test_sides_with_their_percentages():
    assert roles_of(["Train_80/a/1", "Test_20/a/2"])[0] == ["train", "test"]
    assert roles_of(["a/test_80/1", "a/test_20/2"])[0] == [None, None]


def test_a_test_set_without_the_classes_folders():
    paths = [f"train/{'AB'[s % 2]}/{s:03}/{z}" for s in range(12) for z in range(2)]
    roles = roles_of([*paths, "test/003/5", "test/020/0"])[1]
    assert (roles.subjects[-2:], roles.classes[-3:]) == (["003", "020"], ["B", None, None])
    assert roles.subjects[6] == "003"
    paths = [
        f"train/{kind}/{kind}_{n}" for kind in ("ant", "bee", "cow", "person") for n in range(5)
    ]
    assert not any(roles_of([*paths, "test/unknown/1"])[1].subjects)


def test_altered_copies_go_with_their_original_where_each_folder_counts_from_one():
    originals = [
        f"{side}/{label}/img_{n}"
        for side, count in (("train", 20), ("test", 6))
        for label in "AB"
        for n in range(count)
    ]
    paths = [f"{path}{end}" for path in originals for end in ("", "_flip", "_rot90")]
    subjects = np.unique(roles_of(paths)[1].subjects, return_inverse=True)[1]
    assert pair_scores(np.arange(len(paths)) // 3, subjects) == (1, 1)


@pytest.mark.parametrize(
    ("template", "columns"),
    [
        ("{label}/patient{s}_{z}.png", "label subject"),
        ("{side}/patient{s}_{z}.png", "split subject"),
        ("{side}/{s:03}/{z}.png", "split subject"),
        ("{side}/{s}/left/{z}.png", "split subject"),
        ("{s}/{z}.png", "subject"),
        ("{side}_{s}_{z}.png", "split subject"),
        ("{side}/{k}/{n}.png", "split label"),
        ("{side}/grade_{s}/{n}.png", "split label"),
        ("{side}/n{s:08}/n{s:08}_{n}.png", "split label"),
        ("{side}/{name}/{n}.png", "split label"),
        ("site_{site}/sub-{s}/ses-{z}/anat/sub-{s}_T1w.png", "subject visit site"),
    ],
)
def test_only_the_roles_that_a_folder_has_get_a_column(template, columns, tmp_path):
    lay_out(tmp_path, template)
    assert list(rows_of(tmp_path))[1:-1] == columns.split()


def test_one_subject_may_have_slices_of_both_classes(tmp_path):
    rng = np.random.default_rng(0)
    for s in range(1, 13):
        for z in range(6):
            # Each class is split by subject, but on its own.
            label, side = ("tumour", s > 9) if z < 3 else ("none", s < 4)
            path = f"{'test' if side else 'train'}/{label}/patient{s}_slice{z}.png"
            save(tmp_path / path, rng.integers(255, size=(8, 8), dtype=np.uint8))
    assert knowable.audit(tmp_path)["entity-overlap"].counts["entities"] == 6


@pytest.mark.parametrize("alike", [False, True])
def test_the_pixels_tell_namesakes_from_one_person(alike, tmp_path):
    rng = np.random.default_rng(0)
    for s in range(1, 13):
        own = rng.integers(100, size=(8, 8))
        for label in ("tumour", "none"):
            pixels = own * alike + rng.integers(100, size=(8, 8))
            save(tmp_path / f"{label}/patient{s}_0.png", pixels.astype(np.uint8))
    assert rows_of(tmp_path).subject.nunique() == (12 if alike else 24)


def test_masks_sidecars_and_litter_are_no_examples(tmp_path, write):
    truth = lay_out(tmp_path, "images_{side}/case_{s}_{z}.png")
    mask = np.eye(8, dtype=np.uint8)
    for name in ("labelsTr/case_1_0.png", "images_train/case_2_0_mask.png", "test_masks/7.png"):
        save(tmp_path / name, mask)
    for name in (".DS_Store", "Thumbs.db", "._case_1_0.png", "__MACOSX/a.png", "case_1.json"):
        write(f"images_train/{name}", "x")
    assert set(rows_of(tmp_path).path) == set(truth)
    notes = " ".join(knowable.audit(tmp_path).to_dict()["notes"])
    assert "3 files are masks" in notes
    assert "1 other file" in notes


@pytest.mark.parametrize("classes", [("mask", "no_mask"), ("bus", "train"), ("None", "NA")])
def test_classes_with_misleading_names(classes, tmp_path):
    for n in range(8):
        save(tmp_path / classes[n % 2] / f"{n}.png", np.eye(8, dtype=np.uint8))
    rows = rows_of(tmp_path)
    assert (len(rows), set(rows.label), "split" in rows) == (8, set(classes), False)


def test_decathlon_folders_and_an_external_set(tmp_path):
    for n, folder in enumerate(["imagesTr", "imagesTs", "val", "external_b"]):
        save(tmp_path / folder / f"liver_{n}.nii.gz", np.eye(8)[..., None].repeat(3, 2) * n)
    assert set(rows_of(tmp_path).split) == {"train", "test", "val", "external_b"}


def test_several_folds_with_sides_of_their_own_are_refused(tmp_path):
    lay_out(tmp_path, "fold{z}/{side}/{label}/{n}.png")
    with pytest.raises(knowable.InputError, match="one fold at a time"):
        knowable.audit(tmp_path)


def test_bids_participants_give_the_label_and_the_site(tmp_path, write):
    lay_out(tmp_path, "sub-{s:02}/anat/sub-{s:02}_run-{z}_T1w.png")
    lines = [f"sub-{s:02}\t{'ab'[s % 2]}\t{'xyz'[s % 3]}\tn/a\n" for s in range(1, SUBJECTS + 1)]
    write("participants.tsv", "participant_id\tdiagnosis\tsite\tage\n" + "".join(lines))
    rows = rows_of(tmp_path)
    numbers = rows.subject.str[4:].astype(int)
    assert list(rows.label + rows.site) == ["ab"[s % 2] + "xyz"[s % 3] for s in numbers]


def test_a_folder_of_tables_with_a_figure_is_no_folder_of_images(tmp_path, write):
    write("rows.csv", "a,b\n1,2\n")
    save(tmp_path / "plot.png", np.eye(8, dtype=np.uint8))
    with pytest.raises(knowable.InputError, match="may or may not be part of the table"):
        knowable.audit(tmp_path)
