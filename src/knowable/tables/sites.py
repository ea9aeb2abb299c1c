"""The sites of the examples: when two spellings are one site, and what a report may call it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from knowable.engines import Column, literal
from knowable.errors import InputError
from knowable.findings import Identifier, Name, Text
from knowable.study.claims import NO_SITE_DECLARED
from knowable.tables.accents import without_accents
from knowable.tables.column_names import names_site
from knowable.tables.data import Data, once
from knowable.tables.identifiers import loose, loose_unit, settle_id
from knowable.tables.personal import fewest_sharing, is_category

if TYPE_CHECKING:
    from knowable.stats.variables import Ints, Mask

# What `St. Mary's` and `St Marys` differ in. The last three are a tab, a hard space and an apostrophe.
_PUNCTUATION = " _-.,'\t\u00a0\u2019"
# A judgement: with fewer sites to test on, nothing shows how much a score varies between them.
_ENOUGH_SITES = 5
# Transfers are rarer than this. More entities at several sites suggest that each site numbers its own.
_MOST_TRANSFERRED = 0.15
# Each takes a few queries, and no report names more sites than this.
_MOST_EXAMINED = 30


@dataclass(frozen=True, eq=False)
class Sites:
    numbers: "Ints"
    """Each example's site, as a position in `names`, or -1 if it has none."""
    names: list[str]
    """The commonest spelling of each."""

    def names_on(self, rows: "Mask") -> tuple[str, ...]:
        """The sites that these rows have."""
        import numpy as np

        return tuple(self.names[site] for site in np.unique(self.numbers[rows]) if site >= 0)


def loose_site() -> str:
    """SQL for what is left of the column `site` without case, accents, punctuation and leading zeros."""
    # The sites `1-12` and `11-2` differ only in their punctuation.
    is_code = "regexp_matches(site, '^[0-9 ._-]+$')"
    squeezed = f"translate(site, {literal(_PUNCTUATION)}, '')"
    plain = loose(f"(CASE WHEN {is_code} THEN site ELSE {squeezed} END)")
    # Taking accents off is slow, so names in plain ASCII are spared it.
    has_accents = "regexp_matches(site, '[^ -~]')"
    return f"(CASE WHEN {has_accents} THEN {without_accents(plain)} ELSE {plain} END)"


def sites_of(data: Data, column: Column | None = None) -> Sites:
    """By one of `examples.sites`, or else the first. Spellings that may be one site count as one."""
    column = column or data.examples.site
    assert column
    return _sites_of(data, column)


@once
def _sites_of(data: Data, column: Column) -> Sites:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    table = data.examples.table
    site = settle_id(table, column).text
    sizes = (
        f"SELECT site, COUNT(*) AS n FROM (SELECT {site} AS site FROM {table.sql}) GROUP BY site"
    )
    spellings = data.engine.rows(
        f"SELECT site, {loose_site()} FROM ({sizes}) WHERE site IS NOT NULL ORDER BY n DESC, site"
    )
    commonest = {alike: spelling for spelling, alike in reversed(spellings)}
    # Shorter numbers come first, so that site 2 is before site 10.
    order = sorted(commonest, key=lambda alike: (len(alike) if alike.isdigit() else 0, alike))
    position = {alike: number for number, alike in enumerate(order)}
    numbers = np.array([*(position[alike] for _, alike in spellings), -1])
    cells = data.engine.arrow(f"SELECT {site} FROM {table.in_order}")[0]
    known = pa.array([spelling for spelling, _ in spellings], cells.type)
    spelled_as = np.asarray(pc.index_in(cells, known).fill_null(-1))
    return Sites(numbers[spelled_as], [commonest[alike] for alike in order])


def site_name(data: Data, name: str, column: Column | None = None) -> Name | Identifier:
    """A site that is a category may be named. One that may point to a person gets an alias."""
    column = column or data.examples.site
    assert column
    return Name(name) if name in _nameable(data, column) else Identifier(name)


@once
def _nameable(data: Data, column: Column) -> set[str]:
    examples = data.examples
    # Nothing from the path or the header of an image may travel.
    if data.sources.image_examples:
        return set()
    site, owner = settle_id(examples.table, column).text, "entity" if examples.entity else "row_no"
    fewest = fewest_sharing(private=data.study.private)
    largest_first = data.engine.rows(f"""
        SELECT place, COUNT(*) AS n FROM (SELECT {site} AS place, {owner} AS whose FROM {examples.rows})
        WHERE place IS NOT NULL GROUP BY place HAVING COUNT(DISTINCT whose) >= {fewest}
        ORDER BY n DESC, place""")
    names = [name for name, _ in largest_first]
    if names_site(column.name):
        return set(names)
    # A column that is not named like a place may hold doctors or sellers, who are people.
    return {
        name
        for name in names[:_MOST_EXAMINED]
        if is_category(data.study, examples, column, name, f"{site} = {literal(name)}")
    }


def count_sites(data: Data, rows: str) -> int:
    """How many sites some `rows` of the core have."""
    spellings = f"(SELECT DISTINCT site FROM {rows})"
    return int(data.engine.value(f"SELECT COUNT(DISTINCT {loose_site()}) FROM {spellings}"))


def need_several_sites(data: Data) -> None:
    """Raise unless there is a site to hold out and another to train on."""
    examples = data.examples
    if not examples.site:
        raise InputError(NO_SITE_DECLARED)
    if (count := count_sites(data, examples.core)) < 2:
        holds = "only one site" if count else "no value"
        raise InputError(
            f"The claim new-sites needs at least two sites, but {examples.table.place(examples.site)} "
            f"holds {holds}. Add other sites' rows, or claim new-entities."
        )


def too_few_sites(tested: int) -> Text | None:
    """A caution, if a score from so many sites says little about the next one."""
    if not 0 < tested < _ENOUGH_SITES:
        return None
    says = (
        "The score comes from only {n:site}, which is too few to show how much it varies from site "
        "to site. A new site may fall well outside its interval."
    )
    return Text(says, n=tested)


@once
def numbered_within_sites(data: Data) -> Text | None:
    """A hint, if so many entities are at several sites that each site seems to number its own."""
    entity, site = data.examples.entity, data.examples.site
    if not (entity and site) or site in entity.columns:
        return None
    alike = loose_unit(entity.sql, len(entity.columns))
    entities, at_several = data.engine.row(f"""
        SELECT COUNT(*), COUNT(CASE WHEN sites > 1 THEN 1 END) FROM (
            SELECT COUNT(DISTINCT place) AS sites
            FROM (SELECT {alike} AS alike, {loose_site()} AS place FROM {data.examples.core})
            WHERE alike IS NOT NULL GROUP BY alike)""")
    if at_several <= _MOST_TRANSFERRED * entities:
        return None
    says = (
        "Many values of {entity} occur at several sites. If each site numbers its own, declare "
        "{site} and {entity} together as the entity."
    )
    return Text(says, entity=Name(entity.name), site=Name(site.name))
