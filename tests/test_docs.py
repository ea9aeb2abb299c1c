import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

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


def blocks(page):
    return re.findall(
        r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', page.read_text(), re.MULTILINE | re.DOTALL
    )


def without_figures(text):
    """A score's last digit depends on the release of scikit-learn. KNOWABLE_EXACT_DOCS keeps it."""
    text = " ".join(text.split())
    return text if os.environ.get("KNOWABLE_EXACT_DOCS") else re.sub(r"-?\d\.\d+", "N", text)


@pytest.mark.parametrize(
    "page", [DOCS.parent / "README.md", *sorted(DOCS.glob("first-*.md"))], ids=lambda p: p.name
)
def test_a_worked_page_shows_what_its_commands_print(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, name, body in blocks(page):
        if name:
            Path(name).write_text(body)
        if language == "sh":
            for line in re.findall(r"^knowable (demo .*|.* fixed/.*)", body, re.MULTILINE):
                assert run(*shlex.split(line.partition(" > ")[0], comments=True)).exit_code == 0
        for step in body.split("$ knowable ")[1:] if language == "console" else ():
            command, *shown = step.splitlines()
            printed = without_figures(run(*shlex.split(command)).stdout)
            for passage in "\n".join(shown).split("...\n"):
                assert without_figures(passage) in printed
    if Path("test_leakage.py").exists():
        assert "**Clear.**" in run("audit", "fixed/study.toml", "--format", "markdown").stdout
        tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "test_leakage.py"])
        assert tests.returncode == 0


@pytest.mark.parametrize(
    "page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name
)
def test_each_example_is_valid(page, run):
    for language, _, body in blocks(page):
        if language == "toml":
            declared = tomllib.loads(body)
            examples = (
                {}
                if {"omop", "meds"} & declared.keys()
                else {"source": "a.csv", "entity": "e", "time": "t"}
            )
            model.Study.from_dict({"examples": examples} | declared)
        elif language == "python":
            compile(body, page.name, "exec")
        for line in re.findall("^knowable (.*)", body, re.MULTILINE) if language == "sh" else ():
            command, *words = shlex.split(line, comments=True)
            offered = run(command, "--help").stdout
            assert [word for word in words if word.startswith("-") and word not in offered] == []
    links = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
