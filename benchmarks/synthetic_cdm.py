"""A seeded OMOP CDM 5.4 in PostgreSQL, with the standard's columns and OHDSI's usual indexes."""

PEOPLE, CONCEPTS = 200_000, 300_000
TARGET = 12
"""In a tree where each concept has ten children, this one has 11,110 descendants."""

# Each table's rows for a person, concept, start, end, and other columns.
EVENTS = {
    "condition_occurrence": (
        12,
        "condition_concept_id",
        "condition_start_date",
        "condition_end_date",
    ),
    "drug_exposure": (10, "drug_concept_id", "drug_exposure_start_date", "drug_exposure_end_date"),
    "measurement": (20, "measurement_concept_id", "measurement_date", None),
    "procedure_occurrence": (4, "procedure_concept_id", "procedure_date", "procedure_end_date"),
    "visit_occurrence": (6, "visit_concept_id", "visit_start_date", "visit_end_date"),
}
# A few concepts make up most of a table. Only conditions lie under the target.
_CONCEPT = {
    "condition_occurrence": "100000 + CAST(power(random(), 6) * 21000 AS int)",
    "drug_exposure": "200000 + CAST(power(random(), 4) * 5000 AS int)",
    "measurement": "220000 + CAST(power(random(), 4) * 2000 AS int)",
    "procedure_occurrence": "240000 + CAST(power(random(), 4) * 5000 AS int)",
    "visit_occurrence": "260000 + CAST(power(random(), 4) * 5 AS int)",
}


def _events(name):
    each, concept, start, end = EVENTS[name]
    # As at many sites, only measurements and visits have a real time of day.
    clock = "random() * INTERVAL '1 day'" if name[0] in "mv" else "INTERVAL '0'"
    ends = f"ended AS {end}, CAST(ended AS timestamp) AS {end}time," if end else ""
    visit = "" if name == "visit_occurrence" else "n / 3 AS visit_occurrence_id,"
    return f"""
        CREATE TABLE {name} AS
        SELECT n AS {name}_id, 1 + n / {each} AS person_id, concept AS {concept}, began AS {start},
            began + {clock} AS {start}time, {ends} 32817 AS type_concept_id, n % 5000 AS provider_id, {visit}
            CAST(NULL AS int) AS visit_detail_id, 'S' || concept AS source_value, concept AS source_concept_id
        FROM (SELECT *, began + CAST(random() * 30 AS int) AS ended FROM (
            SELECT n, {_CONCEPT[name]} AS concept, DATE '2012-01-01' + CAST(random() * 3650 AS int) AS began
            FROM generate_series(0, {PEOPLE * each - 1}) AS n) AS drawn) AS dated;
        CREATE INDEX ON {name} (person_id); CREATE INDEX ON {name} ({concept})"""


_OTHERS = f"""
    CREATE TABLE concept AS SELECT n AS concept_id, 'Concept number ' || n AS concept_name,
        'Condition' AS domain_id, 'SNOMED' AS vocabulary_id, 'S' AS standard_concept, 'C' || n AS concept_code
        FROM generate_series(1, {CONCEPTS}) AS n;
    CREATE TABLE concept_ancestor AS
        SELECT n / CAST(10 ^ up AS int) AS ancestor_concept_id, n AS descendant_concept_id,
            up AS min_levels_of_separation, up AS max_levels_of_separation
        FROM generate_series(1, {CONCEPTS}) AS n, generate_series(0, 5) AS up WHERE n >= 10 ^ up;
    CREATE TABLE concept_relationship AS SELECT n AS concept_id_1, n AS concept_id_2, relationship_id
        FROM generate_series(1, {CONCEPTS}) AS n, unnest(ARRAY['Maps to', 'Mapped from']) AS relationship_id;
    CREATE INDEX ON concept (concept_id);
    CREATE INDEX ON concept_ancestor (ancestor_concept_id); CREATE INDEX ON concept_ancestor (descendant_concept_id);
    CREATE INDEX ON concept_relationship (concept_id_1); CREATE INDEX ON concept_relationship (concept_id_2);
    CREATE TABLE observation_period AS SELECT n AS observation_period_id, n AS person_id,
        DATE '2012-01-01' AS observation_period_start_date, DATE '2022-01-31' AS observation_period_end_date
        FROM generate_series(1, {PEOPLE}) AS n;
    CREATE INDEX ON observation_period (person_id);
    CREATE TABLE study_cohort AS SELECT n AS person_id, DATE '2015-01-01' + CAST(random() * 2000 AS int) AS index_date,
        CAST(random() < 0.2 AS int) AS outcome
        FROM generate_series(4, {PEOPLE}, 4) AS n"""


def fill(connection):
    """`connection` is the owner's, and commits by itself."""
    connection.execute("SELECT setseed(0); SET maintenance_work_mem = '256MB'")
    for statements in (*map(_events, EVENTS), _OTHERS):
        connection.execute(statements.replace("CREATE TABLE", "CREATE UNLOGGED TABLE"))
    connection.execute("GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")
    connection.execute("VACUUM ANALYZE")
