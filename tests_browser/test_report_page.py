"""A report in headless Chromium, which must be on the path."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from report_cases import LABELS, MARKUP, NAMES, TEXT, hostile

import bayeshap as bs

LINES = "#table > tbody > tr:first-child:visible"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    hostile().report(folder / "rows.html", MARKUP, text=TEXT)
    text = bs.explain_text(lambda texts: [len(each) for each in texts], MARKUP)
    text.report(folder / "text.html", MARKUP)
    people = pd.DataFrame({MARKUP: NAMES[:2] * 20, NAMES[1]: np.arange(40.0) % 4})
    bs.fairness.audit(lambda x: x[NAMES[1]], people, MARKUP).report(folder / "audit.html")
    return folder


@pytest.fixture
def page(browser, folder):
    """Every test also fails on a console message, a request, or a name that ran as a script."""
    page, faults = browser.new_page(), []
    own = {path.as_uri() for path in folder.iterdir()}
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url in own or r.url.startswith("data:") or faults.append(r.url))
    page.goto((folder / "rows.html").as_uri())
    yield page
    assert page.evaluate("window.harmed") is None
    assert faults == []
    page.close()


def column(page, number):
    return page.locator(f"{LINES} > td:nth-child({number})").all_inner_texts()


def test_searching(page):
    assert column(page, 1) == LABELS[:20]
    page.fill("#search", "ID27")
    assert column(page, 1) == ["id27"]
    page.fill("#search", "</td>")
    assert column(page, 1) == [LABELS[1]]
    assert page.inner_text("#count") == "1 of 30 rows match “</td>”"
    page.fill("#search", "")
    page.click("#more")
    assert column(page, 1) == LABELS


def test_sorting(page):
    page.click("#more")
    order = [LABELS[row] for row in np.argsort(hostile().predictions[:, 1])]
    for expected in (order, order[::-1]):
        page.get_by_role("button", name="Prediction").click()
        assert column(page, 1) == expected
    page.locator("#table > thead button").first.click()
    assert column(page, 1)[2:] == LABELS[2:]  # id9 comes before id10


def test_opening_a_row_by_mouse_and_keyboard(page):
    row = page.locator("#table > tbody").first
    assert not row.locator(".chart").is_visible()
    row.locator("td").nth(1).click()
    assert MARKUP in row.locator(".chart").inner_text()
    assert "<b>bold</b>" in row.locator(".reasons").inner_text()
    row.locator("button").press("Enter")
    assert not row.locator(".chart").is_visible()


def test_the_csv_downloads(page):
    with page.expect_download() as download:
        page.click("text=Download as CSV")
    assert pd.read_csv(download.value.path())["row"].nunique() == len(LABELS)


def test_print_has_every_row_and_no_controls(page):
    page.emulate_media(media="print")
    assert column(page, 1) == LABELS
    assert not page.is_visible("#search")


@pytest.mark.parametrize("name", ["rows", "text", "audit"])
@pytest.mark.parametrize("width", [360, 1280])
def test_pages_fit_the_screen_and_show_names_as_text(page, folder, name, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((folder / f"{name}.html").as_uri())
    if name == "rows":
        page.locator(LINES).first.click()
        assert page.locator(LINES).count() == 20
    assert MARKUP in page.inner_text("h1")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
