"""BigQuery at the size of a real cohort, what it bills, and audits that a warehouse cuts short."""

import json
import re
from contextlib import suppress
from datetime import date

import numpy as np
import psycopg
import pyarrow as pa
import pytest
from servers import LargeClient

import knowable
from knowable.checks import all_checks
from knowable.progress import listening

TARGET, DESCENDANTS = 100_000, 5_000


def cdm(people, scale=1):
    """Everyone has a condition under the target, and three other records in each table."""
    rng, client = np.random.default_rng(0), LargeClient(scale)
    person = np.repeat(np.arange(people) + 10**9, 4)
    below = np.arange(DESCENDANTS) + TARGET + 1
    for table, word in (("condition_occurrence", "condition"), ("drug_exposure", "drug_exposure")):
        concepts = rng.integers(1, 50, len(person))
        if word == "condition":
            concepts[::4] = rng.choice(below, people)
        days = np.datetime64("2015-01-01") + rng.integers(0, 1000, len(person))
        client.stored[table] = pa.table(
            {
                "person_id": person,
                f"{word.partition('_')[0]}_concept_id": concepts,
                f"{word}_start_date": days,
                f"{word}_start_datetime": days.astype("datetime64[us]"),
                f"{word}_end_date": days + 30,
            }
        )
    client.stored["concept_ancestor"] = pa.table(
        {
            "ancestor_concept_id": [TARGET] * DESCENDANTS,
            "descendant_concept_id": below,
            "min_levels_of_separation": [1] * DESCENDANTS,
        }
    )
    return client


def study(client, role="history", **keys):
    source = {"connection": client, "schema": "project.cdr"}
    return {"omop": {"source": source, "target_concepts": TARGET, "role": role}, **keys}


def cohort(people):
    ids = np.arange(people)
    days = np.datetime64("2016-01-01") + ids % 300
    return pa.table({"person_id": ids + 10**9, "index_date": days, "y": ids % 7 == 0})


def late_drugs(report):
    (finding,) = (f for f in report if (f.check, f.source) == ("late-events", "drug_exposure"))
    return finding.counts["rows"]


def drugs_from(client, days):
    drugs = np.asarray(client.stored["drug_exposure"]["drug_exposure_start_date"])
    return np.sum(drugs >= np.repeat(np.asarray(days), 4))


def test_a_derived_cohort_stays_there():
    client = cdm(120_000)
    report = knowable.audit(study(client, "used"), details=False)
    firsts = np.asarray(client.stored["condition_occurrence"]["condition_start_date"])[::4]
    assert (report.rows, late_drugs(report)) == (120_000, drugs_from(client, firsts))
    assert client.fetched < 30_000
    assert not any(str(10**9) in sent for sent in client.sent)


def test_a_list_of_descendants_is_sent_once_and_as_data():
    client = cdm(200)
    report = knowable.audit(study(client, "used"), details=False)
    assert report["concept-hierarchy"].counts["rows"] == 200
    assert len(client.sent) == len(set(client.sent))
    # Both tables are searched for the target with all of its descendants.
    lists = [{int(concept) for (concept,) in json.loads(sent)} for sent in client.sent]
    assert lists.count(set(range(TARGET, TARGET + DESCENDANTS + 1))) == 1
    assert client.longest_query < DESCENDANTS * len(str(TARGET))


def test_a_large_local_cohort_goes_in_pieces_and_once():
    client, examples = cdm(300_000), cohort(300_000)
    report = knowable.audit(study(client), source=examples, only="late-events", details=False)
    assert late_drugs(report) == drugs_from(client, examples["index_date"])
    # That is more than one request may hold.
    assert sum(map(len, client.sent)) > 10_000_000
    assert sum(sent.count(f'["{10**9}"') for sent in client.sent) == 1


def test_too_large_a_local_cohort_is_refused_for_free():
    client = cdm(50)
    with pytest.raises(knowable.InputError, match=r"1,000,001 rows.*Load it into a table"):
        knowable.audit(study(client), source=cohort(1_000_001))
    assert all(job.dry_run for job in client.jobs)


def gigabytes(report, words):
    return float(re.search(words + r" ([\d.]+) GB", " ".join(str(report).split()))[1])


@pytest.mark.parametrize("scale", [1, 500_000])
@pytest.mark.parametrize("examples", ["derived", "local", "remote"])
def test_the_estimate_is_near_the_bill(examples, scale):
    client = cdm(200, scale)
    keys = {}
    if examples != "derived":
        client.stored["ours"] = cohort(200)
        remote = {"connection": client, "table": "project.cdr.ours"}
        keys = {"source": remote if examples == "remote" else cohort(200), "target": "y"}
    # The vocabulary and the cohort do not grow with the records.
    client.unscaled = {"concept_ancestor", "ours"}
    role = "used" if examples == "derived" else "history"
    report = knowable.audit(study(client, role, max_gigabytes=500), **keys, details=False)
    billed = gigabytes(report, "BigQuery billed")
    assert billed == pytest.approx(client.billed / 1e9, abs=0.006)
    # It allows for the passes that a fault, or a time of day in the moments, would call for.
    assert billed <= gigabytes(report, "bill about") < 2 * billed


def test_the_estimate_allows_for_each_of_several_labels():
    client, examples = cdm(200, 500_000), cohort(200)
    client.unscaled = {"concept_ancestor"}
    labels = [f"y{step}" for step in range(2, 8)]
    for step, name in enumerate(labels, 2):
        examples = examples.append_column(name, [np.arange(200) % step == 0])
    declared = study(client, max_gigabytes=1000)
    report = knowable.audit(declared, source=examples, target=labels, only="work-up", details=False)
    billed = gigabytes(report, "BigQuery billed")
    assert billed <= gigabytes(report, "bill about") < 2 * billed


def test_the_estimate_allows_for_recognising_features():
    client, examples = cdm(1000, 100_000), cohort(1000)
    client.unscaled = {"concept_ancestor"}
    drugs = client.stored["drug_exposure"]
    days, codes = (
        np.asarray(drugs[name]).reshape(-1, 4)
        for name in ("drug_exposure_start_date", "drug_concept_id")
    )
    before = days < np.asarray(examples["index_date"])[:, None]
    examples = examples.append_column("honest", [((codes == 1) & before).sum(axis=1)])
    examples = examples.append_column("leaky", [(codes == 2).sum(axis=1)])
    declared = study(client, max_gigabytes=1000)
    report = knowable.audit(declared, source=examples, target="y", details=False)
    late = [f.columns for f in report if (f.check, f.verdict) == ("late-feature", "violation")]
    assert late == [("leaky",)]
    assert gigabytes(report, "BigQuery billed") <= gigabytes(report, "bill about")


@pytest.mark.parametrize("command", [knowable.audit, knowable.repair])
def test_what_cannot_be_afforded_is_not_started(command):
    client = cdm(200, 2_000_000)
    client.unscaled = {"concept_ancestor"}
    with pytest.raises(knowable.InputError, match=r"largest parts: \w+_(occ|exp).*omop.tables"):
        command(study(client, "used"))
    assert all(job.dry_run for job in client.jobs)


def test_checks_that_read_no_records_are_affordable():
    client = cdm(200, 20_000_000)
    report = knowable.audit(study(client), source=cohort(200), only="missing-key", details=False)
    assert (report.verdict, client.billed) == ("clear", 0)


def test_the_limit_holds_where_dry_runs_report_nothing():
    client = cdm(200, 500_000)
    client.unscaled, client.external = {"concept_ancestor"}, set(client.stored)
    whole = knowable.audit(study(client, "used", max_gigabytes=1000), details=False)
    limit, client.billed = client.billed // 2, 0
    part = knowable.audit(study(client, "used", max_gigabytes=limit / 1e9), details=False)
    assert limit / 2 < client.billed <= limit
    assert "Raise max_gigabytes" in " ".join(str(part).split())
    stopped = {f.check for f in part if "stopped before" in f.message}
    assert {f.verdict for f in part if f.check in stopped} == {"unchecked"}
    assert stopped & {"open-intervals", "id-mismatch"} == {"open-intervals"}

    def finished(report):
        return [(f.check, f.verdict, f.counts) for f in report if f.check not in stopped]

    assert finished(part) == finished(whole)


def test_a_stored_result_that_expires_stops_the_audit():
    client = cdm(200)
    with listening(lambda step: step == "Checking late-events" and client.expire_results()):
        report = knowable.audit(study(client, "used"), privacy="all-of-us")
    assert (report["id-mismatch"].verdict, report.verdict) == ("clear", "unchecked")
    assert "a stored result has expired" in " ".join(str(report).split())


def test_a_price_that_opens_the_sources_again_shares_the_limit():
    from sklearn.linear_model import LinearRegression

    client = cdm(200)
    client.stored["ours"] = pa.table({"x": np.arange(200) % 13, "y": np.arange(200) % 3})
    source = {"connection": client, "table": "project.cdr.ours"}
    report = knowable.audit(source, target="y", only="target-copy", estimator=LinearRegression())
    assert gigabytes(report, "BigQuery billed") == pytest.approx(client.billed / 1e9, abs=0.006)


@pytest.mark.parametrize("command", [knowable.init, knowable.build])
def test_other_commands_keep_to_the_limit(command):
    client = cdm(200)
    client.stored["ours"] = cohort(200).append_column("age", [np.arange(200) % 90])
    source = {"connection": client, "table": "project.cdr.ours"}
    keys = {"entity": "person_id", "time": "index_date"}
    if command is knowable.build:
        drugs = {"source": source | {"table": "project.cdr.drug_exposure"}}
        keys["events"] = {"drugs": drugs | {"time": "drug_exposure_start_date"}}
        keys["columns"] = {"n": {"from": "drugs", "aggregate": "count"}}
    command(source, **keys)
    limit, client.billed = client.billed - 1, 0
    with pytest.raises(knowable.InputError, match="Raise max_gigabytes"):
        command(source, **keys, max_gigabytes=limit / 1e9)
    assert 0 < client.billed <= limit


@pytest.fixture
def cut_off(postgres):
    """Audits in PostgreSQL, and loses the connection as the given check starts."""
    rows = {"id": [1, 2], "t": [date(2021, 3, 5)] * 2, "side": ["train", "test"]}
    labs = postgres(pa.table({"id": [1, 2], "t": [date(2021, 3, 4)] * 2}))
    examples = postgres(pa.table(rows))

    declared = {"entity": "id", "time": "t", "split": "side", "claim": "new-entities"}

    def audit(at, command=knowable.audit, **keys):
        with psycopg.connect(labs["url"]) as connection:
            here = [{"connection": connection, "table": one["table"]} for one in (examples, labs)]
            events = {"labs": {"source": here[1], "time": "t"}}
            with listening(lambda step: step == f"Checking {at}" and connection.close()):
                return command(here[0], **declared, events=events, **keys)

    return audit


def test_a_lost_connection_keeps_the_finished_checks(cut_off, tmp_path):
    assert cut_off("nothing").verdict == "clear"
    waiver = {"check": "entity-overlap", "why": "Known."}
    report = cut_off("entity-overlap", waive=[waiver])
    verdicts = [report[name].verdict for name in ("late-events", "entity-overlap", "stale-events")]
    assert verdicts == ["clear", "unchecked", "skipped"]
    assert not report["entity-overlap"].waived
    assert (report.verdict, report.exit_code(), report.rows) == ("unchecked", 3, 2)
    for output in (str(report), json.dumps(report.to_dict()), report.to_html()):
        assert "the connection was lost" in " ".join(output.split())


def test_a_price_that_is_cut_off_is_not_clear():
    client = cdm(200)
    client.stored["ours"] = pa.table(
        {"id": range(200), "x": np.arange(200) % 13, "y": [0, 1] * 100}
    )
    source = {"connection": client, "table": "project.cdr.ours"}
    declared = {"target": "y", "key": "id", "only": "missing-key"}
    assert knowable.audit(source, **declared).verdict == "clear"
    with listening(lambda step: step.startswith("Checking t") and client.expire_results()):
        report = knowable.audit(source, **declared, price=True)
    assert (report["missing-key"].verdict, report.price, report.exit_code()) == ("clear", None, 3)


def test_a_repair_that_is_cut_off_gives_nothing(cut_off):
    with pytest.raises(knowable.InputError, match="connection was lost"):
        cut_off("entity-overlap", knowable.repair)


def test_a_check_that_passes_over_the_error_is_not_clear(cut_off, monkeypatch):
    monkeypatch.setattr("knowable.checks.registry._registered", dict(all_checks()))

    @knowable.check("careless")
    def careless(data):
        with suppress(knowable.InputError):
            data.engine.value("SELECT 41")
        yield knowable.Finding(
            knowable.Verdict.CLEAR, knowable.Text("Fine."), counts={"compared": 1}
        )

    assert cut_off("careless")["careless"].verdict == "unchecked"
