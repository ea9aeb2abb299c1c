"""What an audit of an OMOP cohort asks, as an analyst would ask it: one query for each question.

Run it with the database's url. The cohort is a table there, and dates are compared as dates.
"""

import json
import sys

import psycopg
from synthetic_cdm import EVENTS, TARGET

COHORT = """SELECT COUNT(*), COUNT(DISTINCT person_id), COUNT(index_date), COUNT(outcome) FROM study_cohort"""
MOMENTS = "SELECT person_id, index_date, outcome FROM study_cohort"
RELATIVES = f"""
    SELECT concept_id_1 FROM concept_relationship WHERE relationship_id = 'Maps to' AND concept_id_2 IN (
        SELECT descendant_concept_id FROM concept_ancestor WHERE ancestor_concept_id = {TARGET}
        UNION SELECT ancestor_concept_id FROM concept_ancestor WHERE descendant_concept_id = {TARGET})"""
IDENTIFIED = "SELECT COUNT(*), COUNT(person_id) FROM {table}"
TIMING = """
    SELECT SUM(before), SUM(at), SUM(after), SUM(undated), COUNT(*) FILTER (WHERE at + after > 0) FROM (
        SELECT COUNT(*) FILTER (WHERE {date} < index_date) AS before,
            COUNT(*) FILTER (WHERE {date} = index_date) AS at,
            COUNT(*) FILTER (WHERE {date} > index_date) AS after, COUNT(*) - COUNT({date}) AS undated
        FROM {table} JOIN study_cohort USING (person_id) GROUP BY person_id) AS people"""
HISTORIES = """
    SELECT person_id, MIN({date} - index_date) FILTER (WHERE {date} < index_date),
        MAX({date} - index_date) FILTER (WHERE {date} < index_date), MAX({date} - index_date)
    FROM {table} JOIN study_cohort USING (person_id) GROUP BY person_id"""
# Records and people in each interval before the index date, for each concept and for all together.
WORK_UP = """
    WITH counted AS (
        SELECT {concept} AS concept, outcome, person_id, COUNT(*) AS n,
            width_bucket(index_date - {date} - 1, ARRAY[1, 3, 7, 14, 30, 60, 90, 180, 365]) AS bucket
        FROM {table} JOIN study_cohort USING (person_id)
        WHERE index_date - {date} BETWEEN 1 AND 730 GROUP BY 1, 2, 3, 5)
    SELECT concept, outcome, bucket, SUM(n), COUNT(*) FILTER (WHERE bucket = nearest) FROM (
        SELECT *, MIN(bucket) OVER (PARTITION BY person_id, concept) AS nearest FROM (
            SELECT * FROM counted WHERE concept IN (
                SELECT concept FROM counted WHERE outcome = 1 GROUP BY concept HAVING COUNT(*) >= 10)
            UNION ALL SELECT NULL, outcome, person_id, SUM(n), bucket FROM counted GROUP BY 2, 3, 5
        ) AS both_ways) AS placed
    GROUP BY 1, 2, 3"""


def main(url):
    answers = {}
    with psycopg.connect(url) as connection:
        # The audit gives itself these too.
        connection.execute("SET jit = off; SET work_mem = '64MB'")
        for query in (COHORT, MOMENTS, RELATIVES):
            connection.execute(query).fetchall()
        for table, (_, concept, date, _) in EVENTS.items():
            (total, _), (before, at, after, _, entities), *_ = (
                connection.execute(
                    query.format(table=table, concept=concept, date=date)
                ).fetchall()[0]
                for query in (IDENTIFIED, TIMING, HISTORIES, WORK_UP)
            )
            answers[table] = list(map(int, (total, before, at, after, entities)))
    print(json.dumps(answers))


if __name__ == "__main__":
    main(sys.argv[1])
