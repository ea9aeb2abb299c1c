"""`sort` with no model, and the study file that it writes."""

import tomllib

import pandas as pd
import pytest
from planted import PLANTS, honest
from stand_in_model import as_reply

import knowable

BY_MODEL = {"bin": "before", "why": "So it seems.", "by": "model"}
STUDY = """\
# Ours.
question = "At admission?"  # Agreed in May.

[examples]
source = "stays.csv"
target = "y"

[columns]
# Ana checked this one.
age = "after"  # Really.
WARD = "unsure"  # Ask Bo.
bill = { bin = "future", why = "Old.", by = "model" }  # Doubtful.

# The rest.
[moment]
zone = "UTC"
"""


def columns_in(file):
    return tomllib.loads(file.read_text(encoding="utf-8-sig"))["columns"]


def test_offline_guesses_go_by_words_and_by_the_checks():
    study = honest()
    PLANTS["target-copy"][0](study)
    names = {"a": "refund_reason", "b": "baseline_weight"}
    rows = study["data"][[*"abcdf", "y"]].rename(columns=names)
    result = knowable.sort(rows, target="y", dictionary={"c": "Written after the outcome."})
    assert {name: (spec.bin, spec.by) for name, spec in result.columns.items()} == {
        "refund_reason": ("after", "guess"),
        "baseline_weight": ("before", "guess"),
        "c": ("after", "guess"),
        "d": ("unsure", None),
        "f": ("after", "guess"),
    }
    assert result.columns["f"].why.startswith("target-copy")
    assert knowable.audit(result.study, only="unknowable-column").verdict == "suspect"


def test_the_prompt_and_its_answers(stays, run, write):
    study = write("study.toml", STUDY)
    prompt = run("sort", study, "--prompt").stdout
    assert [name in prompt for name in ('"ward"', '"age"', "At admission?")] == [True, False, True]
    for reply in ({"ward": "at", "age": "before"}, {"discharged": "after"}):
        file = write("reply.json", as_reply(reply))
        assert run("sort", study, "--answers", file, "-o", study).exit_code == 0
    bins = {
        name: spec.bin for name, spec in knowable.audit(study, only="grain").study.columns.items()
    }
    assert bins == {"age": "after", "WARD": "at", "bill": "future", "discharged": "after"}


@pytest.mark.parametrize("source", ["stays.csv", "study.toml"])
@pytest.mark.parametrize("saved", [STUDY, "\N{BYTE ORDER MARK}" + STUDY.replace("\n", "\r\n")])
def test_an_update_keeps_comments_and_a_persons_bins(stays, write, source, saved):
    study = write("study.toml", saved)
    knowable.sort(stays.with_name(source), study, model="m")
    once = study.read_bytes()
    assert columns_in(study) == {
        "age": "after",
        **dict.fromkeys(["WARD", "bill", "discharged"], BY_MODEL),
    }
    lines = once.decode().splitlines(keepends=True)
    changed = [line for line in saved.splitlines(keepends=True) if line not in lines]
    assert [line.split()[0] for line in changed] == ["WARD", "bill"]
    assert [remark in once.decode() for remark in ("# Ask Bo.", "# Doubtful.")] == [True, True]
    # The new entry is with the others, and the comment stays above its own section.
    assert once.index(b"discharged") < once.index(b"# The rest.")
    for again in ({"model": "m"}, {}):
        knowable.sort(stays.with_name(source), study, **again)
        assert study.read_bytes() == once


@pytest.mark.parametrize(
    "layout",
    [
        'columns = { age = "after", ward = "unsure" }\n[examples]\ntarget = "y"',
        'columns.age = "after"\ncolumns.ward.bin = "unsure"\n[examples]\ntarget = "y"',
        '[columns.age]\nbin = "after"\n[examples]\ntarget = "y"\n[columns.ward]\nbin = "unsure"',
        '[columns]\nage = "after"\n[columns.ward]\nbin = "unsure" # Mine.',
    ],
)
def test_any_layout_of_the_columns_is_updated(stays, write, layout):
    study = write("study.toml", layout)
    knowable.sort(stays, study, target="y", model="m")
    columns = columns_in(study)
    assert columns.pop("age") in ("after", {"bin": "after"})
    assert columns == dict.fromkeys(["ward", "bill", "discharged"], BY_MODEL)
    assert ("# Mine." in study.read_text()) == ("# Mine." in layout)


def test_an_entry_keeps_its_other_keys(stays, write):
    kept = 'age = { known = "1d" }\nward = { bin = "unsure", stands_for = "plan" }'
    study = write("study.toml", f'[examples]\ntime = "discharged"\n[columns]\n{kept}')
    knowable.sort(stays, study, target="y", model="m")
    ward = BY_MODEL | {"stands_for": "plan"}
    assert columns_in(study) == {"age": {"known": "1d"}, "ward": ward, "bill": BY_MODEL}


def test_a_draft_is_filled_in(stays, run):
    study = stays.parent / "studies" / "study.toml"
    run("init", stays, "-o", study)
    remarks = [line for line in study.read_text().splitlines() if line.startswith("#")]
    run("sort", study, "--target", "y", "--question", "When?", "--model", "m", "-o", study)
    assert columns_in(study)["bill"] == BY_MODEL
    assert tomllib.loads(study.read_text())["question"] == "When?"
    assert set(remarks) <= set(study.read_text().splitlines())


def test_a_new_study_file_can_be_audited_from_anywhere(stays, write, tmp_path):
    knowable.sort(write("study.toml", STUDY), copy := tmp_path / "other" / "copy.toml", model="m")
    assert knowable.audit(copy, only="unknowable-column")["unknowable-column"].columns == ("age",)
    assert (tmp_path / "study.toml").read_text() == STUDY


def test_any_name_can_be_a_key_and_no_cell_is_written(tmp_path):
    names = ['a "b"\n[x]', "esc\x1b\x7f", "a.b", "größe", "back\\slash"]
    frame = pd.DataFrame({name: ["a cell", "another"] for name in [*names, "y"]})
    knowable.sort(frame, study := tmp_path / "study.toml", target="y", model="m")
    assert columns_in(study) == dict.fromkeys(names, BY_MODEL)
    assert "a cell" not in study.read_text()


def test_a_file_that_is_no_study_is_left_alone(server, stays, write):
    other = write("pyproject.toml", '[project]\nname = "mine"\n')
    with pytest.raises(knowable.InputError, match="unknown key 'project'"):
        knowable.sort(stays, other, target="y", model="m")
    assert (other.read_text(), server.requests) == ('[project]\nname = "mine"\n', [])
