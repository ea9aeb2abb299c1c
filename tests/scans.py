"""Generated volumes of heads whose labels mean nothing, saved slice by slice in several formats."""

import numpy as np
from scipy.ndimage import gaussian_filter


def volume(subject, slices=10, side=32, seed=0):
    """All heads have one outline. Each has a texture of its own, which changes slowly between slices."""
    rng = np.random.default_rng([seed, subject])
    down, across = np.meshgrid(*[np.linspace(-1, 1, side)] * 2, indexing="ij")
    radii = 0.7 + 0.15 * np.sin(np.linspace(0.3, 2.8, slices))
    inside = np.hypot(down, 1.15 * across)[None] < radii[:, None, None]
    texture = gaussian_filter(rng.normal(size=(slices, side, side)), (3, side / 20, side / 20))
    voxels = inside * (130 + 25 * texture / texture.std()) + rng.normal(8, 4, inside.shape)
    return voxels.clip(0, 255).astype(np.uint8)


def save(path, pixels, **header):
    """In the format of its ending. With none that is known, as DICOM with the tags in `header`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".png", ".jpg", ".jpeg", ".tif"):
        from PIL import Image

        Image.fromarray(pixels).save(path)
    elif path.name.endswith((".nii", ".nii.gz", ".img")):
        import nibabel

        nibabel.save(nibabel.Nifti1Image(pixels.astype(np.int16), np.eye(4)), path)
    elif path.suffix == ".npy":
        np.save(path, pixels)
    else:
        _save_dicom(path, pixels.astype(np.uint16), header)
    return path


def _save_dicom(path, pixels, header):
    import pydicom

    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.MRImageStorage
    dataset.update({"Modality": "MR", **header})
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    dataset.save_as(path, enforce_file_format=True)


def write_scans(
    folder, ending=".png", *, by_subject=False, subjects=200, slices=10, side=32, seed=0
):
    """A fifth is held out. DICOM files are only numbered, so that their headers must name the subject."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(subjects) % 2)
    held_out = rng.permutation(subjects) < subjects / 5
    for subject in range(subjects):
        for z, pixels in enumerate(volume(subject, slices, side, seed)):
            is_test = held_out[subject] if by_subject else rng.random() < 0.2
            name = f"patient{subject:03}_slice{z:03}"
            if ending == ".dcm":
                name = f"{rng.integers(10**12):012}"
            place = folder / ("test" if is_test else "train") / ("CN", "AD")[labels[subject]]
            save(
                place / (name + ending),
                pixels,
                PatientID=f"MRN{7000 + subject}",
                StudyInstanceUID=f"1.2.3.{subject}",
                SeriesInstanceUID=f"1.2.3.{subject}.1",
            )
    return folder
