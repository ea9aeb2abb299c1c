import re
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from planted import PLANTS, day_zero_let_in, honest, labs_of, twin_of
from playwright.sync_api import sync_playwright

import knowable

NASTY = '<img src=x onerror=a>|`*[x](http://b.org) www.c.org &amp; "\x1b[31m{x}'


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return knowable.demo(folder), folder


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_in_a_browser(demo, tmp_path, width):
    demo[0].to_html(file := tmp_path / "report.html")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": width, "height": 740}, java_script_enabled=False)
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(file.as_uri())
        assert asked == [file.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert "cannot be believed" in page.inner_text("h1")
        assert page.locator("header").bounding_box()["height"] < 740
        for article in page.locator("article").all():
            assert article.locator(".remedy").is_visible()
            assert article.locator("figure").first.bounding_box()["width"] > width / 2
        lane = page.locator("svg[role=img]").first
        moment, mark = (
            lane.locator("line").nth(1).bounding_box(),
            lane.locator("path").first.bounding_box(),
        )
        assert mark["x"] < moment["x"] < mark["x"] + mark["width"]
        browser.close()


def test_what_travels_has_no_identifier_date_or_path(demo):
    report, folder = demo
    drawn = knowable.timeline(folder / "leaky.toml")
    for shown in (report.to_html(), report.to_markdown(), drawn.to_svg()):
        assert not re.search(rf"P\d{{3}}|202\d-\d\d|{re.escape(str(folder))}", shown)
    assert "P045" in report.to_html(show_ids=True)
    assert "P045" in drawn.to_text()
    assert drawn.to_png().startswith(b"\x89PNG")


@pytest.mark.parametrize("check", [check for check in PLANTS if not check.startswith("reads")][::2])
def test_each_finding_can_be_drawn_and_written_up(check):
    PLANTS[check][0](study := twin_of(check))
    report = knowable.audit(**study, only=check)
    page = BeautifulSoup(report._repr_html_(), "html.parser")
    assert report[check].message.replace("`", "") in page.get_text()
    assert report[check].message.split()[-1].strip("`.") in report.to_markdown(show_ids=True)


def test_users_text_stays_text():
    day_zero_let_in(study := honest())
    for frame in (study["data"], labs_of(study)):
        frame["person"] = frame.person.replace("P0", NASTY)
    study["data"][NASTY] = study["data"].groupby("person").a.shift(-1)
    study |= {"events": {NASTY: study["events"]["labs"]}, "question": NASTY}
    report = knowable.audit(**study, only=["late-events", "future-derived"])
    written = MarkdownIt().enable("table").render(report.to_markdown(show_ids=True))
    for markup in (report.to_html(show_ids=True), written):
        page = BeautifulSoup(markup, "html.parser")
        assert not page.select("img, script, a[href^=http]")
        assert NASTY.replace("\x1b", "\\x1b") in page.get_text()
        assert all(
            len({len(row.select("td, th")) for row in table.select("tr")}) == 1
            for table in page.select("table")
        )
    study["examples"] = {"entity": study.pop("entity")}
    drawn = knowable.timeline(**study)
    assert "<img" in "".join(ElementTree.fromstring(drawn.to_svg(show_ids=True)).itertext())
    assert "\x1b" not in f"{drawn}{report}"


def test_the_write_up_leaves_to_the_author_what_it_cannot_know():
    study = twin_of("late-feature")
    study["columns"]["a"] = {"bin": "before", "stands_for": "the day's forecast"}
    written = knowable.audit(**study, only="timing", origin="Chart review.").to_markdown(
        show_ids=True
    )
    assert len(re.findall(r"^### \d", written, re.MULTILINE)) == 8
    assert (
        "Were the features chosen without the test rows? **For the author to answer.**" in written
    )
    assert "**Origin of the label:** Chart review." in written
    assert "stands in for the day's forecast" in written
    assert len(re.findall(r"\| P\d+ \| 202\d-\d\d-\d\d \| 3 \|", written)) == 3


def test_a_timeline_in_characters():
    cohort = pd.DataFrame({"id": [7], "t": ["2021-03-11"], "came": ["2021-03-19"]})
    labs = pd.DataFrame({"id": 7, "t": ["2021-03-02", "2021-03-11", "2021-03-14"]})
    declared = {
        "examples": {"entity": "id", "time": "t"},
        "outcome": {"time": "came", "horizon": "10d"},
    }
    drawn = knowable.timeline(cohort, 7, events={"labs": {"source": labs, "time": "t"}}, **declared)
    assert re.search(r"2 of 3 records too late\n +-+o-+0=+x=+\*=+\n", drawn.to_text())


def test_the_page_does_not_replace_the_study(demo, run):
    study = demo[1] / "leaky.toml"
    assert "is an input" in run("audit", study, "--only", "grain", "--html", study).stderr
