"""Cells whose meaning depends on the rest of the file: 1.250, NA and $5."""

import numpy as np
import pandas as pd
import pytest

import knowable


def built(write, records, recipe, **reading):
    rows = pd.DataFrame({"id": ["A"], "t": pd.to_datetime(["2023-03-01"])})
    events = {"r": {"source": write("r.csv", records), "time": "at", **reading}}
    made = knowable.build(
        rows, entity="id", time="t", events=events, columns={"f": {"from": "r", **recipe}}
    )
    return made.examples.f[0]


def amounts(delimiter, amount, rate):
    lines = [
        ("id", "at", "amount", "rate"),
        ("A", "2023-01-05", amount, rate),
        ("A", "2023-01-06", "2", "1"),
    ]
    return "".join(delimiter.join(f'"{cell}"' for cell in line) + "\n" for line in lines)


TOTAL = {"aggregate": "sum", "value": "amount"}


@pytest.mark.parametrize("delimiter", [";", ",", "\t"])
@pytest.mark.parametrize(
    ("amount", "rate", "total"),
    [
        ("1.250", "0,19", 1252),
        ("1.250", "0.19", 3.25),
        ("1,250", "0,19", 3.25),
        ("1,250", "0.19", 1252),
    ],
)
def test_the_other_columns_say_what_a_mark_means(write, delimiter, amount, rate, total):
    assert built(write, amounts(delimiter, amount, rate), TOTAL) == total


def test_a_mark_that_nothing_settles_is_asked_about(write):
    records = amounts(";", "1.250", "7")
    with pytest.raises(knowable.InputError, match=r"'amount': '1\.250'.*--decimal"):
        built(write, records, TOTAL)
    assert [built(write, records, TOTAL, decimal=mark) for mark in ".,"] == [3.25, 1252]


def test_what_build_adds_to_a_file_with_decimal_commas_is_read_back(write, tmp_path):
    events = {"r": {"source": write("r.csv", amounts(",", "0.25", "1")), "time": "at"}}
    study = {
        "entity": "id",
        "time": "t",
        "events": events,
        "columns": {"f": {"from": "r", **TOTAL, "aggregate": "mean"}},
    }
    knowable.build(
        write("rows.csv", "id;t;share\nA;2023-03-01;0,5\n"), tmp_path / "out.csv", **study
    )
    assert pd.read_csv(tmp_path / "out.csv", sep=";", decimal=",").f[0] == 1.125
    assert knowable.audit(tmp_path / "out.csv", **study)["late-feature"].verdict == "clear"


@pytest.mark.parametrize(
    ("codes", "other", "distinct"),
    [
        ("NA K CL", "1", 3),
        ("NA ZA US", "", 3),
        ("NA M F", "1", 2),
        ("NA YES NO", "1", 2),
        ("NA NY CA", "NA", 2),
        ("NA red blue", "1", 2),
    ],
)
def test_na_is_a_code_among_codes(write, codes, other, distinct):
    rows = [f"A,2023-01-05,{code},{other if at else 5}\n" for at, code in enumerate(codes.split())]
    records = "id,at,code,other\n" + "".join(rows)
    assert built(write, records, {"aggregate": "distinct", "value": "code"}) == distinct
    assert built(write, records, {"aggregate": "count", "where": {"code": "NA"}}) == 1


def test_rows_that_are_written_back_keep_their_words(write, tmp_path):
    words = ["NA", "null", "?", " Namibia", "N/A"] * 4
    lines = "".join(f"{at},{word},{at % 3 or 'NA'}\n" for at, word in enumerate(words))
    knowable.split(write("rows.csv", "id,word,n\n" + lines), tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert (list(written.word), written.n.isna().sum()) == (words, 7)


def test_files_with_no_header_in_common_are_no_sides(write):
    train, test = write("a.csv", "7,x,3\n8,y,4\n"), write("b.csv", "8,x,4\n9,y,5\n")
    with pytest.raises(knowable.InputError, match="same header"):
        knowable.audit(train, test=test)


def test_a_column_that_one_side_lacks_is_said(write):
    report = knowable.audit(write("a.csv", "a,b,c\n1,2,3\n"), test=write("b.csv", "a,b\n4,5\n"))
    assert "Not every file has `c`" in str(report)


@pytest.mark.parametrize(("written", "unplaced"), [("NA", 1), ('"NA"', 0)])
def test_quotes_tell_a_missing_state_from_namibia(write, written, unplaced):
    other = "NA" if unplaced == 0 else "3"
    rows = write("r.csv", f'"place","x"\n"NY",1\n"CA",{other}\n{written},2\n')
    assert knowable.audit(rows, groups="place")["missing-key"].counts["rows"] == unplaced


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_a_carried_column_keeps_its_meaning_without_its_neighbours(write, tmp_path, delimiter):
    events = {"r": {"source": write("r.csv", amounts(delimiter, "8.890", "0,19")), "time": "at"}}
    study = {
        "examples": {"entity": "id", "time": "t"},
        "population": {"from": "r"},
        "events": events,
    }
    knowable.build(study | {"columns": {"amount": "at"}}, tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", sep=";" if delimiter == ";" else ",")
    assert list(written["amount"]) == [8890, 2]


def swap_marks(text):
    return text.translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "dollars": lambda x: f"-${-x:,.2f}" if x < 0 else f"${x:,.2f}",
    "accounts": lambda x: f" $({-x:,.2f})" if x < 0 else f" $ {x:,.2f} " if x else " $ -   ",
    "euros": lambda x: swap_marks(f"{x:,.2f}\N{NO-BREAK SPACE}€"),
    "letters": lambda x: f"USD {x:,.2f}",
    "reais": lambda x: swap_marks(f"R$ {x:,.2f}"),
    "a true minus": lambda x: f"{x:,.2f} kr".replace("-", "\N{MINUS SIGN}"),
    "per cent": lambda x: f"{100 * x:.0f}%",
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_money_and_percentages_are_the_numbers_that_they_spell(tmp_path, spell):
    amounts = np.append(np.random.default_rng(0).normal(500, 2000, 200).round(2), 0)
    rows = pd.DataFrame({"y": amounts, "predicted": map(spell, amounts)})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    scores = knowable.score(tmp_path / "rows.csv", target="y", prediction="predicted", metric="mae")
    assert scores.to_dict()["metrics"][0]["by_row"]["value"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("low", "high", "spell"),
    [
        (500, 5000, lambda x: swap_marks(f"{x:,} €")),
        (500, 5000, lambda x: swap_marks(f"€{x:,}")),
        (100_000, 900_000, lambda x: swap_marks(f"{x:,} €")),
        (500, 5000, lambda x: f"${x:,}"),
        (1, 99, lambda x: f"${x:.3f}"),
        (1, 99, lambda x: f"{x:.2f} €"),
    ],
)
def test_a_point_in_money_marks_thousands_only_where_the_column_shows_it(
    tmp_path, low, high, spell
):
    amounts = np.random.default_rng(0).integers(low, high, 200)
    rows = pd.DataFrame({"y": amounts, "predicted": map(spell, amounts)})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    scores = knowable.score(tmp_path / "rows.csv", target="y", prediction="predicted", metric="mae")
    assert scores.to_dict()["metrics"][0]["by_row"]["value"] == 0


def test_an_honest_amount_of_money_is_no_identifier(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 1000)
    rows = pd.DataFrame({"y": y, "income": np.exp(rng.normal(8, 0.5, 1000) + y / 2)})
    rows.assign(income=rows.income.map(SPELLINGS["dollars"])).to_csv(
        tmp_path / "rows.csv", index=False
    )
    report = knowable.audit(tmp_path / "rows.csv", target="y", only="columns")
    assert report.verdict == "clear"
