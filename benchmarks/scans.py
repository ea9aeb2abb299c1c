"""Audits and prices generated scans whose labels mean nothing, and times 20,000 small images."""

import json
import resource
import sys
import tempfile
from pathlib import Path

from harness import goal, knowable, measure

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from scans import write_scans

FORMATS = {"PNG": ".png", "NIfTI": ".nii.gz", "DICOM": ".dcm"}


def audit(folder, *options):
    """The report, the cost, and the seconds of CPU."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = measure(knowable("audit", folder, "--format", "json", *options))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return json.loads(cost.output), cost, cpu


def spelled(estimate):
    return "{value:.3f} ({low:.3f} to {high:.3f})".format(**estimate)


def price(name, ending, scratch):
    leaky = audit(write_scans(scratch / "leaky", ending), "--price")[0]
    clean = audit(write_scans(scratch / "clean", ending, by_subject=True))[0]
    overlap = next(one for one in leaky["findings"] if one["check"] == "entity-overlap")
    print(
        f"  {name:<6} {overlap['verdict']}: {overlap['counts']['entities']} of "
        f"{leaky['study']['entities']} subjects on both sides; AUC {spelled(leaky['price']['reported'])} "
        f"as split, {spelled(leaky['price']['repaired'])} repaired; by subject: {clean['verdict']}",
        flush=True,
    )


def speed(name, ending, scratch):
    folder = write_scans(scratch, ending, slices=100, side=64)
    for options in ((), ("--price",)):
        _, cost, cpu = audit(folder, *options)
        title = " ".join([name, *options])
        goal(f"{title} ({cpu:.0f} s of CPU, {cost.megabytes:,.0f} MB), seconds", cost.seconds, 60)


if __name__ == "__main__":
    for heading, step in (
        ("200 subjects of 10 slices", price),
        ("20,000 images of 64 x 64", speed),
    ):
        print(heading)
        for name in sys.argv[1:] or FORMATS:
            with tempfile.TemporaryDirectory() as scratch:
                step(name, FORMATS[name], Path(scratch))
