"""A folder of scans through audit, the price, split, repair and init."""

import json
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scans import save, volume, write_scans

import knowable

SUBJECTS, SLICES = 40, 5


def scans_in(folder, ending=".png", **options):
    return write_scans(folder, ending, **{"subjects": SUBJECTS, "slices": SLICES} | options)


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    return scans_in(tmp_path_factory.mktemp("leaky") / "scans")


def shared_subjects(paths, sides):
    """From the names alone."""
    seen = defaultdict(set)
    for path, side in zip(paths, sides, strict=True):
        seen[Path(path).name.partition("_")[0]].add(side)
    return sum(len(own) > 1 for own in seen.values())


def shared_in(folder, pattern="*.png"):
    paths = [path.relative_to(folder) for path in folder.rglob(pattern)]
    return shared_subjects(paths, [path.parts[0] for path in paths])


def state_of(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def test_an_inferred_overlap_is_a_suspect_until_it_is_declared(leaky):
    pattern = {"column": "path", "pattern": r"patient(\d+)"}
    for entity, verdict in ((None, "suspect"), ("subject", "violation"), (pattern, "violation")):
        report = knowable.audit(leaky, entity=entity)
        assert (report.verdict, report.entities) == (verdict, SUBJECTS)
        assert report["entity-overlap"].counts["entities"] == shared_in(leaky) > 0
        assert [one.check for one in report if one.needs_attention and one.repair] == [
            "entity-overlap"
        ]


@pytest.mark.parametrize("ending", [".png", ".nii.gz", ".dcm"])
def test_the_price_of_a_split_by_slice_and_its_clean_twin(ending, tmp_path):
    price = knowable.audit(scans_in(tmp_path / "leaky", ending), price=True).price
    assert price.reported.value > 0.9
    # With 40 subjects, chance has a standard error of about 0.08.
    assert price.honest.value == pytest.approx(0.5, abs=0.2)
    clean = knowable.audit(scans_in(tmp_path / "clean", ending, by_subject=True, slices=2))
    assert (clean.verdict, clean.entities) == ("clear", SUBJECTS)


def test_a_real_signal_survives_the_repair(tmp_path):
    for subject in range(SUBJECTS):
        for z, pixels in enumerate(volume(subject, 2)):
            pixels[12:20, 12:20] //= 1 + subject % 2
            save(tmp_path / "ab"[subject % 2] / f"patient{subject}_{z}.png", pixels)
    assert knowable.audit(tmp_path, price=True).price.honest.value > 0.9


def test_subjects_that_nothing_names(leaky, tmp_path):
    for number, file in enumerate(sorted(leaky.rglob("*.png"))):
        (folder := tmp_path / file.parent.relative_to(leaky)).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"{number}.png")
    groups = knowable.audit(tmp_path)["hidden-groups"]
    assert (groups.verdict, groups.counts["entities"]) == ("suspect", shared_in(leaky))


def test_a_clear_report_says_that_no_subject_was_compared(tmp_path):
    for n in range(40):
        save(tmp_path / ("train", "test")[n < 8] / "ab"[n % 2] / f"{n}.png", volume(n, 1)[0])
    report = knowable.audit(tmp_path)
    assert (report.verdict, report["entity-overlap"].verdict) == ("clear", "skipped")
    assert "none was compared" in report.to_dict()["summary"]
    assert knowable.audit(tmp_path, claim="new-entities").verdict == "unchecked"


def test_each_side_as_a_source_of_its_own(leaky, tmp_path, write):
    by_option = knowable.audit(leaky / "train", test=leaky / "test")
    sources = f"train = '{leaky / 'train'}', test = '{leaky / 'test'}'"
    study = write("study.toml", f"[examples]\nsource = {{ {sources} }}")
    for report in (by_option, knowable.audit(study), knowable.audit(leaky / "**" / "*.png")):
        assert report["entity-overlap"].counts["entities"] == shared_in(leaky)
    assert knowable.repair(study, tmp_path / "fixed", suspects=True).report.entities == SUBJECTS


def test_a_manifest_audits_again_from_anywhere(leaky, tmp_path, monkeypatch):
    monkeypatch.chdir(leaky.parent)
    knowable.split("scans", manifest := tmp_path / "out" / "split.csv", test_size=0.5)
    rows = pd.read_csv(manifest)
    assert shared_subjects(rows.path, rows.split) == 0
    assert {(manifest.parent / path).resolve() for path in rows.path} == {*leaky.rglob("*.png")}
    monkeypatch.chdir(tmp_path)
    report = knowable.audit("out/split.csv")
    assert (report["entity-overlap"].verdict, report["near-duplicates"].verdict) == ("clear",) * 2
    with pytest.raises(knowable.InputError, match="is an input"):
        knowable.split(manifest, leaky / "again.csv")


def test_links_are_laid_out_by_side_and_class_and_touch_no_input(tmp_path):
    scans, links = tmp_path / "scans", tmp_path / "links"
    for n in range(40):
        # Each folder counts from 0, so the names collide once the sides are mixed.
        place = scans / ("train", "test")[n % 2] / "ab"[n // 2 % 2]
        save(place / f"img_{n // 4}.png", volume(n, 1)[0])
    before = state_of(scans)
    for seed in (0, 1):
        knowable.split(scans, links, seed=seed)
    made = list(links.glob("*/*/*.png"))
    assert sorted(link.resolve() for link in made) == sorted(scans.rglob("*.png"))
    assert all(link.parent.name == link.resolve().parent.name for link in made)
    assert knowable.audit(links).entities is None
    (links / "notes.txt").write_text("mine")
    for refused in (scans, scans / "new", scans / "new.csv", tmp_path, links):
        with pytest.raises(knowable.InputError):
            knowable.split(scans, refused)
    assert state_of(scans) == before


def test_repair(leaky, tmp_path):
    before = state_of(leaky)
    untouched = knowable.repair(leaky, tmp_path / "same")
    assert untouched.report["entity-overlap"].verdict == "suspect"
    pattern = {"column": "path", "pattern": r"^\w+/\w+/patient(\d+)"}
    repaired = knowable.repair(leaky, tmp_path / "fixed", entity=pattern, links=True)
    assert [finding.check for finding in repaired.mended] == ["entity-overlap"]
    assert knowable.audit(tmp_path / "fixed" / "study.toml").entities == SUBJECTS
    links = tmp_path / "fixed" / "images"
    assert (shared_in(links), len([*links.rglob("*.png")])) == (0, SUBJECTS * SLICES)
    in_memory = knowable.repair(leaky, suspects=True).examples.to_pandas()
    assert shared_subjects(in_memory.path, in_memory.split) == 0
    with pytest.raises(knowable.InputError, match="is an input"):
        knowable.repair(leaky, leaky / "fixed")
    assert state_of(leaky) == before


def test_init_drafts_a_study_that_declares_the_subject(leaky, tmp_path):
    knowable.init(leaky, tmp_path / "study.toml")
    assert knowable.audit(tmp_path / "study.toml").verdict == "violation"


def test_no_path_or_header_value_travels(tmp_path, run):
    scans = tmp_path / "scans"
    for subject in range(30):
        for z, pixels in enumerate(volume(subject % 28, 3)):
            side = "test" if (subject + z) % 3 == 0 else "train"
            save(
                scans / side / "ab"[subject % 2] / f"SECRET{subject}" / f"secret{z}.dcm",
                pixels,
                PatientID=f"secret-{subject}",
                PatientName="Secret^Name",
                InstitutionName=f"Secret {subject % 2}",
                Manufacturer="Secret",
                StudyInstanceUID=f"1.2.424242.{subject}",
            )
    (scans / "train" / "a" / "SECRET0" / "secret.dcm").write_bytes(b"broken")
    report = knowable.audit(scans, price=True, details=True)
    assert {"entity-overlap", "duplicate-rows", "near-duplicates"} <= {
        finding.check for finding in report if finding.needs_attention
    }
    private = run(
        "audit", scans, "--privacy", "all-of-us", "--entity", "path", "--entity-pattern", "q(r)"
    )
    assert private.exit_code == 2
    travelling = [
        json.dumps(report.to_dict()),
        report.to_html(),
        report.to_markdown(),
        json.dumps(knowable.repair(scans, suspects=True).to_dict()),
        knowable.init(scans),
        str(knowable.audit(scans, privacy="all-of-us")),
        private.output,
    ]
    for output in travelling:
        assert "secret" not in output.lower()
        assert "424242" not in output
    assert "secret-" in json.dumps(report.to_dict(show_ids=True))


@pytest.mark.parametrize(
    ("patient", "study"),
    [("Anonymous", "1.{s}"), ("12345", "1.{s}"), ("id-{s}-{z}", "1.{s}"), ("P{s}", "1.2")],
)
def test_dicom_headers_after_an_anonymiser(patient, study, tmp_path):
    rng = np.random.default_rng(0)
    for s, z in np.ndindex(8, 2):
        header = {"PatientID": patient, "StudyInstanceUID": study}
        header = {tag: value.format(s=s, z=z) for tag, value in header.items()}
        side = "test" if z and s < 3 else "train"
        save(tmp_path / side / f"I{2 * s + z:05}", rng.integers(999, size=(8, 8)), **header)
    report = knowable.audit(tmp_path, only="entity-overlap")
    assert (report.entities, report["entity-overlap"].counts["entities"]) == (8, 3)


def test_links_tell_apart_dicom_files_of_one_dotted_name(tmp_path):
    """Scanners write names such as I.001, whose last part is no ending."""
    for subject in range(24):
        place = tmp_path / "scans" / ("train", "test")[subject % 2]
        save(place / "new.dcm", volume(subject, 1, 32, 0)[0], PatientID=f"MRN{7000 + subject}")
        (place / "new.dcm").rename(place / f"I.{subject // 2:03}")
    knowable.split(tmp_path / "scans", claim="new-entities", output=tmp_path / "links")
    assert len({link.resolve() for link in (tmp_path / "links").rglob("I.*")}) == 24
