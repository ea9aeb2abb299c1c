"""No OMOP table is passed over."""

import lzma

import pandas as pd
import pytest

import knowable

HEADER = "person_id,drug_concept_id,drug_exposure_start_date\n"
EARLY, LATE = HEADER + "1,5,2019-01-01\n", HEADER + "1,5,2022-01-01\n"


@pytest.fixture
def audit(write, tmp_path):
    def audit(files):
        write("cdm/death.csv", "person_id,death_date\n1,2018-01-01\n")
        for name, text in files.items():
            write(f"cdm/{name}", lzma.compress(text.encode()) if name.endswith("xz") else text)
        cohort = pd.DataFrame({"person_id": [1], "index_date": pd.to_datetime(["2020-01-01"])})
        return knowable.audit(
            cohort, omop={"source": tmp_path / "cdm", "role": "used"}, only="late-events"
        )

    return audit


@pytest.mark.parametrize(
    "files",
    [
        {"DRUG_EXPOSURE.CSV.xz": LATE},
        {"drug_exposure_000.csv": EARLY, "drug_exposure_001.csv": LATE},
        {"drug_exposure.csv": EARLY, "drug_exposure.part2.csv": LATE},
        {"drug_exposure/one.csv": EARLY, "drug_exposure/two.csv": LATE},
        {"site4_drug_exposure_export.csv": LATE},
    ],
)
def test_a_table_is_found_under_its_usual_names(audit, files):
    finding = audit(files)["late-events"]
    assert (finding.source, finding.counts["rows"], finding.counts["total"]) == (
        "drug_exposure",
        1,
        len(files),
    )


@pytest.mark.parametrize(
    "second", ["drug_exposure.tsv", "drug_exposure_new.csv", "drug_exposure.sas7bdat"]
)
def test_a_file_that_may_hold_more_of_a_table_is_named(audit, second):
    with pytest.raises(knowable.InputError, match=second):
        audit({"drug_exposure.csv": EARLY, second: LATE})


def test_what_was_not_read_is_said(audit):
    said = str(
        audit({"drug_exposure.csv": HEADER, "labs.csv": "a\n1\n", "death_counts.csv": "n\n1\n"})
    )
    assert all(f"`{name}`" in said for name in ("drug_exposure", "labs.csv", "death_counts.csv"))
