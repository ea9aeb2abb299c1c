import re
import runpy
from pathlib import Path

from knowable.study import model, recipes, warehouses

DOCS = Path(__file__).parent.parent / "docs"


def test_the_page_of_checks_is_current():
    page = runpy.run_path(DOCS / "generate.py")["page"]()
    assert (DOCS / "checks.md").read_text().strip() == page, "run: make docs"


def test_every_key_of_the_study_is_documented():
    words = set(re.findall(r"\w+", "".join(page.read_text() for page in DOCS.glob("*.md"))))
    sections = [
        kind
        for kind in (*vars(model).values(), *vars(recipes).values(), *vars(warehouses).values())
        if hasattr(kind, "model_fields")
    ]
    assert {key.rstrip("_") for section in sections for key in section.model_fields} <= words
