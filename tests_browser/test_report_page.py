"""A report in headless Chromium, which must be on the path, as must poppler's pdftotext."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from report_cases import LABELS, MARKUP, NAMES, TEXT, hostile

import bayeshap as bs

LOCAL = ("data:", "blob:")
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
    X = pd.DataFrame({"Seniority": np.arange(150) - 9.25, "Records": np.arange(150) % 3 - 1})
    numbered = bs.explain(lambda x: x.sum(axis=1), X, 0 * X[:1])
    numbered.report(folder / "numbered.html", text={"Records": "Past arrears"})
    return folder


@pytest.fixture
def page(browser, folder):
    """Every test also fails on a console message, a request, or a name that ran as a script."""
    page, faults = browser.new_page(), []
    own = {path.as_uri() for path in folder.iterdir()}
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url in own or r.url.startswith(LOCAL) or faults.append(r.url))
    page.goto((folder / "rows.html").as_uri())
    yield page
    assert page.evaluate("window.harmed") is None
    assert faults == []
    page.close()


@pytest.fixture
def numbered(page, folder):
    """Rows 0 to 149. Row 0 predicts -10.25, and every third row has Records as a reason."""
    page.goto((folder / "numbered.html").as_uri())
    return page


def downloaded(page):
    with page.expect_download() as download:
        page.click("text=Download as CSV")
    return pd.read_csv(download.value.path())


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


def test_the_exact_label_comes_first_and_the_other_matches_on_request(numbered):
    numbered.fill("#search", "2")
    assert column(numbered, 1) == ["2"]
    numbered.click("#more")
    found = column(numbered, 1)
    assert found[0] == "2"
    assert "12" in found


def test_a_typed_minus_and_a_features_name_are_found(numbered):
    numbered.fill("#search", "-10.2")
    assert column(numbered, 1) == ["0"]
    numbered.fill("#search", "records")
    assert numbered.inner_text("#count").startswith("50 of 150")


def test_the_box_and_the_table_agree_after_going_back(numbered, folder):
    numbered.fill("#search", "77")
    numbered.goto((folder / "text.html").as_uri())
    numbered.go_back()
    numbered.wait_for_timeout(200)  # the browser restores a form after the page has loaded
    assert len(column(numbered, 1)) == {"77": 1, "": 20}[numbered.input_value("#search")]


def test_focus_moves_to_the_first_new_row(numbered):
    numbered.press("#more", "Enter")
    assert numbered.evaluate("document.activeElement.textContent") == "20"


def test_the_download_holds_the_rows_that_are_shown_and_no_others(page, folder):
    assert downloaded(page)["row"].nunique() == len(LABELS)
    page.fill("#search", "id27")  # after rows whose text is not ASCII
    assert set(downloaded(page)["row"]) == {"id27"}
    page.goto((folder / "numbered.html").as_uri())
    page.fill("#search", "11")
    lines = downloaded(page)[["row", "reason", "data", "scale"]].to_numpy().tolist()
    assert lines == [
        [11, "Seniority", 1.75, "model output"],
        [11, "Past arrears", 1, "model output"],
    ]
    page.fill("#search", "nobody")
    assert downloaded(page).empty


def test_every_printed_page_of_rows_has_the_headings(numbered, tmp_path):
    numbered.pdf(path=tmp_path / "report.pdf", format="A4")
    text = subprocess.check_output(
        ["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True
    )
    pages = [each for each in text.split("\f") if "Past arrears" in each]
    assert len(pages) > 2
    for each in pages:
        assert ["Row", "Prediction", "Reasons"] in [line.split() for line in each.splitlines()]


def test_a_narrow_screen_breaks_no_name_and_shows_whole_pictures(numbered):
    numbered.set_viewport_size({"width": 320, "height": 700})
    numbered.fill("#search", "11")
    numbered.locator(LINES).click()
    names = numbered.locator("bdi:text-is('Seniority'):visible")
    assert set(names.evaluate_all("all => all.map((x) => x.getClientRects().length)")) == {1}
    assert numbered.evaluate("[...document.images].every((x) => x.x + x.width <= 320)")


def test_print_has_every_row_and_no_controls(page):
    page.emulate_media(media="print")
    assert column(page, 1) == LABELS
    assert not page.is_visible("#search")


@pytest.mark.parametrize("name", ["rows", "text", "audit"])
@pytest.mark.parametrize("width", [320, 1280])
def test_pages_fit_the_screen_and_show_names_as_text(page, folder, name, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((folder / f"{name}.html").as_uri())
    if name == "rows":
        page.locator(LINES).first.click()
        assert page.locator(LINES).count() == 20
    assert MARKUP in page.inner_text("h1")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
