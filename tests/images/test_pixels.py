"""Reading each format, and finding copies among look-alike scans."""

import pickle
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from scans import save, volume

import knowable
from knowable.grouping.near_copies.images import link_images
from knowable.sources.images import decoding
from knowable.sources.images.decoding import as_images, read_scans


def read(files):
    return as_images(files, read_scans(files))


def test_every_format_shows_the_same_picture(tmp_path):
    grey = volume(0, 1, 48)[0][:, :40]
    stack, deep = np.stack([grey] * 5), grey.astype(np.uint16) * 200
    arrays = {
        "grey.png": grey,
        "deep.png": deep,
        "rgb.png": np.dstack([grey] * 3),
        "deep.tif": deep,
        "float.tif": grey.astype(np.float32) / 255,
        "plane.npy": grey,
        "channels.npy": stack[:3],
        "volume.npy": stack.transpose(1, 2, 0),
        "plane.nii": grey,
        "volume.nii.gz": stack.transpose(1, 2, 0),
        "series.nii.gz": np.stack([stack.transpose(1, 2, 0)] * 2, axis=3),
        "analyze.img": stack.transpose(1, 2, 0),
        "deep.dcm": deep,
        "frames.dcm": stack,
        "no_ending": grey,
    }
    files = [save(tmp_path / name, pixels) for name, pixels in arrays.items()]
    page = Image.fromarray(grey)
    page.save(pages := tmp_path / "pages.tif", save_all=True, append_images=[page] * 2)
    thumbnails = read([*files, pages]).thumbnails
    assert thumbnails[0].std() == pytest.approx(1, abs=0.01)
    assert np.abs(thumbnails - thumbnails[0]).max() < 0.01


def test_the_libraries_own_samples():
    dicom = Path(pydicom.__file__).parent / "data" / "test_files"
    nifti = Path(nibabel.__file__).parent / "tests" / "data"
    codings = [dicom / f"MR_small{kind}.dcm" for kind in ("", "_RLE", "_implicit", "_jp2klossless")]
    others = [dicom / "CT_small.dcm", dicom / "examples_rgb_color.dcm", nifti / "example4d.nii.gz"]
    checksums = read(codings + others).checksums
    assert None not in checksums
    assert (len({*checksums[:4]}), len({*checksums})) == (1, 4)


def test_an_array_is_never_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.save(tmp_path / "objects.npy", np.array([[Trap()] * 2] * 2, dtype=object))
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(Trap()))
    assert not read(sorted(tmp_path.glob("*.npy"))).is_read.any()
    assert not (tmp_path / "ran").exists()


def test_altered_copies_are_found_among_look_alikes(tmp_path):
    originals = [volume(subject, 1, 64)[0] for subject in range(200)]
    files = [save(tmp_path / f"{n}.png", pixels) for n, pixels in enumerate(originals)]
    files += [save(tmp_path / f"blank{n}.png", np.zeros((64, 64), np.uint8)) for n in range(3)]
    copies = {
        "same.dcm": originals[0],
        "jpeg.jpg": originals[1],
        "flipped.png": originals[2][:, ::-1],
        "turned.nii": np.rot90(originals[3]),
        "small.png": np.asarray(Image.fromarray(originals[4]).resize((48, 48))),
        "dark.png": originals[5] // 2,
    }
    first = len(files)
    files += [save(tmp_path / name, pixels) for name, pixels in copies.items()]
    pairs = {tuple(sorted(pair)) for pair in zip(*link_images(read(files)), strict=True)}
    assert pairs == {(n, first + n) for n in range(len(copies))}


@pytest.mark.parametrize(("copied", "verdict"), [(0, "clear"), (2, "suspect"), (5, "violation")])
def test_identical_images_under_other_names(copied, verdict, tmp_path):
    for n in range(30):
        side, shown = ("test", n if n >= copied else n + 10) if n < 10 else ("train", n)
        save(tmp_path / side / f"patient{n}_0.png", volume(shown, 1)[0])
        save(tmp_path / side / f"patient{n}_1.png", np.zeros((32, 32), np.uint8))
        save(tmp_path / side / f"patient{n}_2.png", np.tri(32, dtype=np.uint8))
    report = knowable.audit(tmp_path, only=["duplicate-rows", "near-duplicates"])
    assert (report.verdict, report["duplicate-rows"].counts["rows"]) == (verdict, copied)


def test_files_that_cannot_be_read_are_counted(tmp_path, write):
    for n in range(6):
        save(tmp_path / ("train", "test")[n % 2] / f"patient{n}.png", volume(n, 1)[0])
    for name in ("patient6.png", "patient7.nii.gz", "patient8.dcm", "patient9.svs"):
        write(f"test/{name}", "not an image")
    (tmp_path / "train" / "patient10.png").symlink_to("gone.png")
    (tmp_path / "train" / "loop").symlink_to(tmp_path)
    report = knowable.audit(tmp_path)
    assert (report.verdict, report.rows, report.entities) == ("unchecked", 11, 11)
    assert report["near-duplicates"].counts["unchecked"] == 5


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    save(tmp_path / "a.dcm", np.eye(8))
    monkeypatch.setattr(decoding, "find_spec", lambda module: module != "pydicom")
    with pytest.raises(knowable.InputError, match="needs pydicom, from the images extra"):
        knowable.audit(tmp_path)
