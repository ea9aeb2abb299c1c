"""Dictionaries and replies, as people and models write them."""

import json

import pandas as pd
import pytest
from stand_in_model import as_reply

import knowable
from knowable.workflows.sorting.dictionary import read_dictionary
from knowable.workflows.sorting.documents import Names
from knowable.workflows.sorting.replies import read_answers, read_reply

COLUMNS = ["age", "age_at_death", "Rain (mm)", "name", "y"]
DESCRIBED = {
    "age": "Years, at admission",
    "age_at_death": "Years: when they died",
    "Rain (mm)": "Daily café total",
}
AGE, DEATH, RAIN = DESCRIBED.values()
DICTIONARIES = {
    "header.csv": (
        f'Variable,Example,Description\nage,41,"{AGE}"\n'
        f"AGE AT DEATH,Many long words here,{DEATH}\nRain (mm),1,{RAIN}\nz,1,Other"
    ),
    "headless.csv": f"age;{AGE}\nage_at_death;{DEATH}\nRain (mm);{RAIN}",
    "german.tsv": (
        f"Nr\tFeld\tTyp\tBeschreibung\n1\tage\tint\t{AGE}\n"
        f"2\tage_at_death\tint\t{DEATH}\n3\tRain (mm)\tint\t{RAIN}"
    ),
    "named.csv": f"name;description\nage;{AGE}\nage_at_death;{DEATH}\nRain (mm);{RAIN}",
    "table.md": (
        f"# Data\n\n| Name | Values | Meaning |\n|:--|--|--|\n"
        f"| `age` | 1, 2 | {AGE} |\n| age\\_at\\_death | 3 | {DEATH} |\n| **Rain (mm)** | | {RAIN} |"
    ),
    "bullets.md": (
        f"- **age**: {AGE}\n- `age_at_death` - Years: when\n"
        f"  they died\n* **Rain (mm):** {RAIN}\n- other: Not here"
    ),
    "headings.md": f"## age\n\n{AGE}\n\n## `age_at_death`\n{DEATH}\n## Rain (mm)\n\n{RAIN}\n\n## Licence\nOpen",
    "numbered.txt": (
        f"Attributes\n1 - age: {AGE}\n"
        f"2. age_at_death = {DEATH}\n3) Rain (mm) \N{EM DASH} {RAIN}\nother: Not here"
    ),
    "aligned.txt": f"age           {AGE}\n\n   1 One\nage_at_death {DEATH}\n\nRain (mm)\t{RAIN}",
    "by_name.json": json.dumps(DESCRIBED),
    "schema.json": json.dumps(
        {"fields": [{"name": n, "description": d} for n, d in DESCRIBED.items()]}
    ),
}


@pytest.mark.parametrize("name", DICTIONARIES)
def test_each_form_of_dictionary(name, write):
    assert read_dictionary(write(name, DICTIONARIES[name]), COLUMNS) == DESCRIBED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_dictionary_saved_on_windows(encoding, write):
    file = write("words.md", DICTIONARIES["bullets.md"].replace("\n", "\r\n"), encoding)
    assert read_dictionary(file, COLUMNS) == DESCRIBED


def test_a_first_entry_is_not_taken_for_a_header(write):
    file = write("words.csv", "age,Age when admitted\ny,Died")
    assert read_dictionary(file, COLUMNS) == {"age": "Age when admitted", "y": "Died"}


def test_a_dictionary_as_a_frame_or_a_sheet(tmp_path):
    frame = pd.DataFrame({"column": list(DESCRIBED), "meaning": list(DESCRIBED.values())})
    frame.to_excel(sheet := tmp_path / "words.xlsx", index=False, startrow=2)
    assert read_dictionary(frame, COLUMNS) == read_dictionary(sheet, COLUMNS) == DESCRIBED


@pytest.mark.parametrize("name", ["rows.csv", "rows.txt"])
def test_the_data_itself_is_no_dictionary(name, write):
    with pytest.raises(knowable.InputError, match="describes none"):
        read_dictionary(write(name, "name,age,y\nAnn Lee,41,0\nBo Ray,52,1"), COLUMNS)


BINS = {"age": "before", "age_at_death": "after"}
WHOLE = as_reply(BINS)
REPLIES = {
    "whole": (WHOLE, BINS),
    "fenced": (f"Sure {{see}}:\n```json\n{WHOLE}\n```\nAnything else?", BINS),
    "after thinking": (f"<think>{as_reply({'age': 'after'})}</think>{WHOLE}", BINS),
    "only thinking": (f"<think>{WHOLE}", {}),
    "repeated": (WHOLE + WHOLE, BINS),
    "contradicted": (
        WHOLE + as_reply({"age": "after", "age_at_death": "future"}),
        {"age_at_death": "after"},
    ),
    "cut off": (WHOLE[:-5], {"age": "before"}),
    "cut inside a name": ('[{"bin": "before", "name": "age', {}),
    "with a comma too many": (WHOLE.replace("}]", "},]"), BINS),
    "a bare list": ('[{"column": "AGE", "bin": " Before", "reason": 3}]', {"age": "before"}),
    "by name": (json.dumps(BINS | {"name": "at"}), BINS | {"name": "at"}),
    "entries by name": ('{"columns": {"name": {"bin": "at", "why": "after"}}}', {"name": "at"}),
    "a key twice": ('{"age": "before", "age": "after"}', {}),
    "no such bin": (as_reply({"age": "early", "name": None, "age_at_death": ["after"]}), {}),
    "inside a reason": (as_reply({"name": "at"}, why=WHOLE), {"name": "at"}),
    "too deep": ('{"a":' * 5000, {}),
    "toml": ('[columns]\nage = "before"\nage_at_death = { bin = "after", why = "Late." }', BINS),
    "lines": ("- `age`: before\n2. age_at_death - **after** (it is late)", BINS),
    "lines with no bullets": ("age: before\nage_at_death: after. It is late.", BINS),
    "hedged": ("age: before or after, I cannot tell\nname: at first it is empty", {}),
    "a table": ("| Column | Bin |\n|--|--|\n| age | before |\n| age_at_death | after |", BINS),
}


@pytest.mark.parametrize("name", REPLIES)
def test_each_form_of_reply(name):
    text, expected = REPLIES[name]
    answers = read_reply(text, COLUMNS, Names(COLUMNS))
    assert {column: spec.bin for column, spec in answers.bins.items()} == expected


def test_the_request_is_not_its_own_answer(stays, write):
    prompt = knowable.sort(stays, target="y", prompt=True, dictionary={"age": "before"}).prompt
    with pytest.raises(knowable.InputError, match="sorts none"):
        knowable.sort(stays, target="y", answers=write("reply.txt", prompt))


@pytest.mark.parametrize("header", ["name;bin;why\n", ""])
def test_answers_as_a_table(header, write):
    file = write("reply.csv", f"{header}age;Before;\nage_at_death;after;It is late.\nweight;at;")
    answers = read_answers(file, COLUMNS, Names(COLUMNS))
    said = {name: (spec.bin, spec.why, spec.by) for name, spec in answers.bins.items()}
    assert said == {
        "age": ("before", None, "model"),
        "age_at_death": ("after", "It is late.", "model"),
    }
    assert answers.unknown == ["weight"]
