"""Whom a model is for, which decides what a split must keep apart."""

from enum import StrEnum

NO_SITE_DECLARED = (
    "The claim new-sites needs examples.site (--site), the column that names the site."
)


class Claim(StrEnum):
    NEW_ENTITIES = "new-entities"
    LATER_TIMES = "later-times"
    NEW_ENTITIES_LATER = "new-entities-later"
    NEW_SITES = "new-sites"

    @property
    def new_entities(self) -> bool:
        return self is not Claim.LATER_TIMES

    @property
    def new_sites(self) -> bool:
        return self is Claim.NEW_SITES

    @property
    def later(self) -> bool:
        return self in (Claim.LATER_TIMES, Claim.NEW_ENTITIES_LATER)
