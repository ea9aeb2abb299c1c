"""Each leak is found at its line, and its twin and the honest scripts stay clear."""

from collections import Counter

import pytest
from training_scripts import GALLERY, LEAKY

import knowable
from knowable.checks import select_checks

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("quick_proofs")]


def test_each_check_has_several_planted_leaks():
    planted = Counter(script.check for script in LEAKY.values())
    assert min(planted[check.name] for check in select_checks(["training"])) >= 5


def watched(folder, script, *, leaky):
    (folder / "train.py").write_text(script.text(leaky=leaky))
    return knowable.watch("train.py", only="training", prove=script.proves).report


@pytest.mark.parametrize("name", LEAKY)
def test_a_leak_is_found_once_and_at_its_line(name, folder):
    script = LEAKY[name]
    report = watched(folder, script, leaky=True)
    shown = [one for one in report if one.needs_attention and not one.shown_under]
    assert [(one.check, one.verdict) for one in shown] == [(script.check, "violation")], report
    (finding,) = shown
    assert (finding.location.file, finding.location.line) == ("train.py", script.line("leak"))
    assert script.line("score") in (finding.score_location.line, None)
    assert finding.is_minor == script.is_minor
    assert 0 < finding.counts["rows"] == len(finding.rows()) <= finding.counts["compared"]
    compile(finding.code, "repair", "exec")


@pytest.mark.parametrize("name", GALLERY)
def test_an_honest_script_is_clear(name, folder):
    report = watched(folder, GALLERY[name], leaky=False)
    assert report.verdict == "clear", report
    assert report["fitted-on-test"].counts["compared"]
