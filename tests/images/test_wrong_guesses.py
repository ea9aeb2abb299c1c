"""Folders in which the first guess at the subjects, the sides or the masks would be wrong."""

import re

import numpy as np
import pandas as pd
import pytest
from scans import save
from scipy.ndimage import gaussian_filter

import knowable

PEOPLE, RETURNING = 64, 32


def picture(person, number, likeness=0.0):
    own, shared = (
        gaussian_filter(np.random.default_rng(seed).normal(size=(16, 16)), 1)
        for seed in ([1, person, number], [2, person])
    )
    mixed = likeness * shared + np.sqrt(1 - likeness**2) * own
    return (128 + 30 * mixed / mixed.std()).clip(0, 255).astype(np.uint8)


def two_visits(folder, template, *, leaky=True, likeness=0.0, header=None, slices=2):
    """Half of the people have their second visit held out, or in the clean twin both. Gives each path's person."""
    people, rng = {}, np.random.default_rng(0)
    accessions, labels = rng.permutation(2 * PEOPLE), rng.permutation(PEOPLE) % 2
    for s, v, z in np.ndindex(PEOPLE, 2, slices):
        side = "test" if s % 2 and (v or not leaky) else "train"
        path = template.format(
            side=side,
            label="ab"[labels[s]],
            either="ab"[(s // 2 + v) % 2],
            s=s + 1,
            v=v,
            z=z,
            n=len(people),
            eye="LR"[v],
            time=("pre", "post")[v],
            accession=5_000_000 + accessions[2 * s + v],
        )
        tags = header(s, v, side) if header else {}
        if header:
            tags["StudyInstanceUID"] = f"1.2.{s + 1}.{v + 1}"
        save(folder / path, picture(s, slices * v + z, likeness), **tags)
        people[path] = s
    return people


def overlap(source, **options):
    report = knowable.audit(source, only="entity-overlap", **options)
    return report.entities, report["entity-overlap"].counts["entities"]


@pytest.mark.parametrize(
    "name",
    [
        "{label}/7{s:05}_202{v}0411/{z}",
        "{label}/7{s:05}_m{v}2/{z}",
        "{label}/{eye}1{s:02}_{z}",
        "{label}/{time}_1{s:02}_{z}",
        "{label}/case{accession}/patient{s}_{z}",
        "{label}/202{v}0601_7{s:05}_{z}",
        "{label}/202{v}0601_1000{s:02}",
        "{either}/sub-{s:03}_{z}",
    ],
)
def test_a_visit_is_not_taken_for_the_subject(name, tmp_path):
    two_visits(tmp_path, f"{{side}}/{name}.png")
    assert overlap(tmp_path) == (PEOPLE, RETURNING)


@pytest.mark.parametrize(
    ("name", "likeness", "verdict"),
    [
        ("{label}/GBM-{s:05}_{v}1/{z}", 0, "suspect"),
        ("{label}/{accession}/7{s:05}_{z}", 0, "suspect"),
        ("{label}/{accession}/q{s}_{z}", 0.7, "suspect"),
        ("{label}/{accession}/{z}", 0.9, "suspect"),
        ("GBM-{s:05}_{v}1/{z}", 0, "unchecked"),
    ],
)
def test_a_coarser_reading_that_crosses_the_split(name, likeness, verdict, tmp_path):
    template = f"{{side}}/{name}.png"
    people = two_visits(tmp_path / "leaky", template, likeness=likeness)
    found = knowable.audit(tmp_path / "leaky")["hidden-groups"]
    assert (found.verdict, found.counts["entities"]) == (verdict, RETURNING)
    knowable.split(tmp_path / "leaky", tmp_path / "split.csv")
    rows = pd.read_csv(tmp_path / "split.csv")
    assert rows.groupby(rows.path.str.removeprefix("leaky/").map(people)).split.nunique().max() == 1
    two_visits(tmp_path / "clean", template, leaky=False, likeness=likeness)
    assert knowable.audit(tmp_path / "clean").verdict == "clear"


def test_the_price_keeps_a_coarser_reading_whole_and_tells_no_name(tmp_path):
    two_visits(tmp_path, "{side}/{label}/secret-{s:05}_{v}1/{z}.png", likeness=0.9)
    report = knowable.audit(tmp_path, price=True)
    assert report.price.reported.value > 0.9
    assert report.price.honest.value == pytest.approx(0.5, abs=0.2)
    assert "secret" not in f"{report.to_dict()} {report.to_html()} {report.to_markdown()}"
    assert "secret-00001_01" in str(report.to_dict(show_ids=True)["notes"])


@pytest.mark.parametrize(
    "name", ["GBM-{s:05}_{v}1/{z}.png", "{either}/patient{s}_{z}.png", "{n}.dcm"]
)
def test_a_doubt_survives_in_a_manifest(name, tmp_path):
    two_visits(tmp_path / "scans", f"{{side}}/{name}", header=lambda *_: {}, slices=1)
    knowable.repair(tmp_path / "scans", tmp_path / "copy")
    assert knowable.audit(tmp_path / "copy/study.toml")["hidden-groups"].verdict == "unchecked"


def test_namesakes_that_cross_the_split_are_unchecked_until_they_are_declared(tmp_path):
    two_visits(tmp_path, "{side}/{either}/patient{s}_{z}.png")
    for entity in (None, "subject"):
        found = knowable.audit(tmp_path, entity=entity)["hidden-groups"]
        assert (found.verdict, found.counts["entities"]) == ("unchecked", RETURNING)
    assert knowable.audit(tmp_path, entity=["label", "subject"]).verdict == "clear"


@pytest.mark.parametrize(
    ("name", "likeness"),
    [
        ("H{site}-{s:03}/{z}", 0),
        ("{label}_{k}_{z}", 0),
        ("{label}{k}/{z}", 0),
        ("patient{k}_{z}", 0.9),
    ],
)
def test_strangers_who_share_a_number_raise_no_alarm(name, likeness, tmp_path):
    rng, counted = np.random.default_rng(0), {"ad": 0, "cn": 0}
    for site, s in np.ndindex(3, 35):
        side, label = rng.choice(["train", "test"]), rng.choice(["ad", "cn"])
        counted[label] += 1
        for z in range(2):
            path = name.format(site=site, s=s, z=z, label=label, k=counted[label])
            save(tmp_path / f"{side}/{label}/{path}.png", picture(35 * site + s, z, likeness))
    report = knowable.audit(tmp_path)
    assert (report.verdict, report.entities) == ("clear", 105)


def rename(folder, pattern, replacement):
    for path in sorted(folder.rglob("*"), reverse=True):
        path.rename(path.with_name(re.sub(pattern, replacement, path.name)))


@pytest.mark.parametrize(
    ("name", "pattern", "replacement"),
    [
        ("Patient_{s}_{z}", "Patient_", "patient00"),
        ("patient{s}_{z}", "patient", "pt"),
        ("7{s:03}_{z}", "^ad$", "AD"),
        ("{s}/{z}", r"^(\d+)$", r"00\1"),
    ],
)
def test_spellings_that_differ_between_the_sides(name, pattern, replacement, tmp_path):
    two_visits(tmp_path, f"{{side}}/{{label}}d/{name}{{v}}.png")
    rename(tmp_path / "test", pattern, replacement)
    assert overlap(tmp_path) == (PEOPLE, RETURNING)


def test_one_number_in_the_folder_of_each_plane(tmp_path):
    two_visits(tmp_path, "{side}/{label}/view{v}/{s:04}.png", slices=1)
    rename(tmp_path, "view0", "axial")
    rename(tmp_path, "view1", "coronal")
    assert overlap(tmp_path) == (PEOPLE, RETURNING)


@pytest.mark.parametrize(
    ("train", "test", "verdict"),
    [
        ("traindata", "testdata", "suspect"),
        ("train", "final", "unchecked"),
        ("augmented", "test", "unchecked"),
        ("训练集", "测试集", "unchecked"),
    ],
)
def test_sides_under_other_names(train, test, verdict, tmp_path):
    two_visits(tmp_path, "{side}/{label}/patient{s}_{v}.png", slices=1)
    rename(tmp_path, "^train$", train)
    rename(tmp_path, "^test$", test)
    report = knowable.audit(tmp_path)
    assert report.verdict == report["entity-overlap"].verdict == verdict
    if verdict == "unchecked":
        assert "--test" in str(report.to_dict()["notes"])
        assert knowable.audit(tmp_path, ignore="split").verdict == "clear"
        assert overlap(tmp_path / train, test=tmp_path / test) == (PEOPLE, RETURNING)


HEADERS = {
    "a name where the identifier is blank": lambda s, v, side: {
        "PatientID": f"M{s}" * (side == "train"),
        "PatientName": f"Doe{s}^Jo",
    },
    "an identifier for each study": lambda s, v, side: {
        "PatientID": f"A{s}x{v}",
        "PatientName": f"Doe{s}^Jo",
        "PatientBirthDate": f"19{s + 10}0101",
    },
}


@pytest.mark.parametrize("case", HEADERS)
def test_dicom_names_tie_patients(case, tmp_path):
    two_visits(tmp_path, "{side}/{n}.dcm", header=HEADERS[case], slices=1)
    assert overlap(tmp_path) == (PEOPLE, RETURNING)


@pytest.mark.parametrize(
    "header",
    [
        lambda s, v, side: {},
        lambda s, v, side: {"PatientID": f"M{s}" * (side == "train")},
        lambda s, v, side: {"PatientID": f"A{s}x{v}", "PatientName": f"Doe{s}"},
    ],
)
def test_dicom_files_whose_patient_is_in_doubt_are_unchecked(header, tmp_path):
    two_visits(tmp_path, "{side}/{n}.dcm", header=header, slices=1)
    assert knowable.audit(tmp_path).verdict == "unchecked"


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("patient{s}/{v}", lambda s, v, side: {"PatientID": ("123456", "ANON_1")[s % 4 > 1]}),
        (
            "{n}",
            lambda s, v, side: {
                "PatientID": str(s // 2 + 1),
                "IssuerOfPatientID": side,
                "PatientName": f"Doe{s}",
            },
        ),
    ],
)
def test_dicom_identifiers_that_strangers_share(name, header, tmp_path):
    two_visits(tmp_path, f"{{side}}/{name}.dcm", leaky=False, header=header, slices=1)
    assert overlap(tmp_path) == (PEOPLE, 0)


def test_a_damaged_file_does_not_take_the_sites_away(tmp_path):
    def header(s, v, side):
        return {"PatientID": f"M{s}", "InstitutionName": f"H{s % 4}"}

    two_visits(tmp_path, "{side}/{n}.dcm", leaky=False, header=header, slices=1)
    (tmp_path / "train/broken.dcm").write_bytes(b"broken")
    found = knowable.audit(tmp_path, claim="new-sites")["site-overlap"]
    assert (found.verdict, found.counts["unchecked"]) == ("unchecked", 1)


def test_an_array_of_many_pictures_is_unchecked_and_a_volume_is_not(tmp_path):
    stack = np.stack([picture(s, 0) for s in range(40)])
    save(tmp_path / "stacks/train/images.npy", stack)
    save(tmp_path / "stacks/test/images.npy", stack[:10])
    report = knowable.audit(tmp_path / "stacks")
    assert report.verdict == "unchecked"
    assert "2 arrays seem to hold many" in str(report.to_dict()["notes"])
    for n in range(12):
        voxels = gaussian_filter(np.random.default_rng(n).normal(size=(20, 16, 16)), 2)
        save(tmp_path / "volumes" / ("train", "test")[n % 2] / f"{n}.npy", voxels)
    assert knowable.audit(tmp_path / "volumes").verdict == "clear"


@pytest.mark.parametrize("name", ["mask/{n}", "seg/{n}", "faces/{n}_Mask"])
def test_a_class_that_is_named_like_masks(name, tmp_path):
    for n in range(12):
        side = ("train", "test")[n >= 8]
        save(tmp_path / side / f"{name.format(n=n)}.png", picture(n % 8, 0))
        save(tmp_path / side / f"other/{n}.png", picture(n, 1))
    assert knowable.audit(tmp_path)["duplicate-rows"].counts["rows"] == 4


def photographs(folder, template):
    for n in range(200):
        kind, i = n % 25, n // 25
        word = f"{chr(97 + kind)}og"
        path = template.format(n=n, i=i, kind=kind + 1, word=word, label="ab"[kind % 2])
        save(folder / ("train", "test")[i > 5] / f"{path}.png", picture(n, 0))
    return folder


@pytest.mark.parametrize(
    "template",
    [
        "{kind}/image_{n:05}",
        "{word}_{i}",
        "{label}/{word}/{n}",
        "{label}/batch{kind}_{n:04}",
        "{label}/{kind}0px-{n}",
        "{label}/Screen Shot 2018-06-{kind:02} at {i}.31.{kind:02} PM",
        "{label}/{kind}_0_3_20170110{n:09}",
    ],
)
def test_classes_and_kinds_are_no_subjects(template, tmp_path):
    report = knowable.audit(photographs(tmp_path, template))
    assert (report.verdict, report.entities) == ("clear", None)


def test_folders_that_may_be_classes_are_not_split_or_declared_on_a_guess(tmp_path):
    signs = photographs(tmp_path / "signs", "{kind:05}/{i}")
    with pytest.raises(knowable.InputError, match="--target subject"):
        knowable.split(signs, tmp_path / "links")
    assert '# entity = "subject"' in knowable.init(signs)
    knowable.split(signs, tmp_path / "links", target="subject")
    assert len([*(tmp_path / "links/train").iterdir()]) == 25
    with pytest.raises(knowable.InputError, match="is an input"):
        knowable.init(signs, signs / "study.toml")


def test_a_manifest_finds_odd_names_and_makes_no_dead_links(tmp_path):
    two_visits(tmp_path / "scans", "{label}/patient{s}_\udce9{v}.png", slices=1)
    knowable.split(tmp_path / "scans", tmp_path / "split.csv")
    assert knowable.audit(tmp_path / "split.csv")["near-duplicates"].verdict == "clear"
    (tmp_path / "moved").mkdir()
    moved = (tmp_path / "split.csv").rename(tmp_path / "moved/split.csv")
    with pytest.raises(knowable.InputError, match="files that do not exist"):
        knowable.split(moved, tmp_path / "links")
    assert not (tmp_path / "links").exists()


def test_a_pattern_keeps_the_participants(tmp_path, write):
    two_visits(tmp_path, "bids/sub-{s}/sub-{s}_T{v}w.png", slices=1)
    lines = "".join(f"sub-{s + 1}\t{'ab'[s % 2]}\n" for s in range(PEOPLE))
    write("bids/participants.tsv", f"participant_id\tdiagnosis\n{lines}")
    knowable.split(tmp_path / "bids/**/*_T1w.png", tmp_path / "split.csv")
    rows = pd.read_csv(tmp_path / "split.csv")
    assert list(rows.label) == ["ab"[(int(name[4:]) - 1) % 2] for name in rows.subject]


@pytest.mark.parametrize("name", ["P{s:03}_{time}", "OAS2_{s:04}_MR{v}", "7{s:03}_202{v}0110"])
@pytest.mark.parametrize("leaky", [True, False])
def test_a_patient_id_that_carries_the_visit(name, leaky, tmp_path):
    def header(s, v, _):
        return {"PatientID": name.format(s=s, v=v + 1, time=("pre", "post")[v])}

    two_visits(tmp_path, "{side}/{label}/IM{n:05}.dcm", leaky=leaky, header=header, slices=1)
    found = knowable.audit(tmp_path, only="hidden-groups")["hidden-groups"]
    assert found.verdict == ("suspect" if leaky else "clear")
