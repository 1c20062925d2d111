"""What a report's file holds. tests_browser has how it behaves."""

import base64
import csv
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import plot_cases
import pytest
from report_cases import LABELS, MARKUP, NAMES, ONLY_IN_BACKGROUND, TEXT, hostile

import bayeshap as bs
from bayeshap._result.report import sections, write

X = np.random.default_rng(0).normal(size=(40, 3))


class Page(HTMLParser):
    def __init__(self, subject, folder, **options):
        super().__init__()
        subject.report(folder / "report.html", **options)
        self.source, self.tags, self.parts = (folder / "report.html").read_text("utf-8"), [], []
        self.feed(self.source)
        self.text = " ".join("".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag not in ("style", "script"):
            self.parts.append(data)

    def values(self, attribute, of=None):
        return [own[attribute] for tag, own in self.tags if attribute in own and of in (None, tag)]

    def embedded(self, attribute):
        uris = (uri for uri in self.values(attribute) if ";base64," in uri)
        return [base64.b64decode(uri.split(",")[1]).decode("utf-8-sig") for uri in uris]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    result, before = hostile(), plt.get_fignums()
    options = {"title": MARKUP, "text": TEXT, "compare": result[:20]}
    page = Page(result, tmp_path_factory.mktemp("report"), **options)
    assert plt.get_fignums() == before
    return page


def model(x):
    return np.tanh(x @ [1, -2, 0.5])


def classes(x):
    return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)


def rows():
    return bs.explain(model, X[:3], X[:2])


def refits():
    return bs.explain(
        bs.Ensemble([model, lambda x: x[:, 0], lambda x: 2 * model(x)]), X[:3], X, budget=450
    )


def test_users_text_stays_text(page):
    assert all(" ".join(name.split()) in page.text for name in NAMES + LABELS)
    assert [tag for tag, _ in page.tags].count("script") == 1
    assert not any(name.startswith("on") for _, own in page.tags for name in own)
    pictures = page.embedded("src")
    assert len(pictures) == 5
    for picture in pictures:
        assert not any("script" in node.tag for node in ElementTree.fromstring(picture).iter())


def test_the_page_stands_alone_and_holds_no_background_row(page):
    assert all(link.startswith(("data:", "#")) for link in page.values("src") + page.values("href"))
    assert page.values("content")[0].startswith("default-src 'none'")
    for text in (page.source, *page.embedded("src"), *page.embedded("href")):
        assert ONLY_IN_BACKGROUND[:9] not in text
        assert "0.9182736" not in text
    expected = "importance dependence interactions comparison rows diagnosis record"
    assert page.values("id", "section") == expected.split()


def test_the_csv_has_the_reasons_and_no_formula(page):
    lines = list(csv.DictReader(io.StringIO(page.embedded("href")[0])))
    expected = hostile().sel(output=MARKUP).reasons()
    assert [float(x["value"]) for x in lines if x["rank"]] == expected["value"].tolist()
    assert {x["row"].removeprefix("'") for x in lines} == set(LABELS)
    texts = {x[column] for x in lines for column in ("row", "feature", "reason")}
    assert {"'@SUM(A1)", "'=1+1", "'" + TEXT["=1+1"]} <= texts


def test_a_waterfall_leads_from_the_base_value_to_the_prediction(tmp_path):
    page = Page(bs.explain_game(lambda s: 10 + s @ [4, -2], 2), tmp_path)
    spans = [re.findall(r"[\d.]+", style) for style in page.values("style", "b")]
    assert np.array(spans, float).tolist() == [[0, 0], [0, 100], [50, 50], [50, 0]]
    assert "With all players12.0" in page.text
    assert "Leading negative contribution: x1." in page.text


KINDS = {
    "one row": (lambda: rows()[2], "for row 2,"),
    "game": (plot_cases.game, "12 players"),
    "text": (
        lambda: bs.explain_text(lambda t: [len(x) for x in t], "a <b> c"),
        "What each part of the text",
    ),
    "image": (
        lambda: bs.explain_image(
            lambda x: x.sum(axis=(1, 2)), X[:4], segments=np.eye(4, 3, dtype=int)
        ),
        "one image",
    ),
    "loss": (lambda: bs.explain_loss(model, X[:3], X[:3, 0], X[:4]), "What helps most"),
    "global": (lambda: bs.explain_global(model, X, X[:, 0], X[:4]), "minus the loss"),
    "outputs": (lambda: bs.explain(classes, X[:3], X[:2]), "has 3 outputs"),
    "targets": (lambda: bs.explain(classes, X[:2], X[:2], target=[0, 2]), "own target"),
    "ensemble": (refits, "Stability across models"),
    "joined": (lambda: bs.concat([rows(), rows()]), "each of 6 rows"),
    "feature": (lambda: rows()[:, "x1"], "Only 1 of them"),
    "pairs": (lambda: bs.explain_game(lambda s: s.all(axis=1), 2, order=2), "x0 & x1"),
    "interrupted": (lambda: plot_cases.unfinished(plot_cases.table()), "6 rows, 5 with values"),
    "no values": (lambda: plot_cases.unfinished(plot_cases.game()), "Do not rely"),
    "constant": (lambda: bs.explain(lambda x: 0 * x[:, 0], X[:2], X[:2]), "are exact"),
    "audit": (lambda: bs.fairness.audit(model, np.c_[X[:, :2], X[:, 0] > 0], 2), "model uses x2"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_result_has_a_report(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "DEPENDENCES", 1)  # drawing takes most of the time
    make, expected = KINDS[kind]
    page = Page(make(), tmp_path)
    assert expected in page.text
    assert not re.search(r"\b(nan|None|inf)\b", page.text + " ".join(page.values("style")))


def test_a_result_without_its_evidence_has_the_same_report(tmp_path):
    result = plot_cases.table()[3]
    result.save(tmp_path / "result", evidence=False)
    texts = (Page(each, tmp_path).text for each in (result, bs.load(tmp_path / "result")))
    assert len({text.split("UTC")[1] for text in texts}) == 1


def test_rows_are_never_left_out_in_silence(tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "DEPENDENCES", 1)
    monkeypatch.setattr(write, "MOST_ROWS", 2)
    with pytest.warns(UserWarning, match="first 2 of 3 rows"):
        assert "2 of the 3 rows are listed" in Page(rows(), tmp_path).text
    listed = Page(rows(), tmp_path, rows=[2]).values("data-value")
    assert listed == [str(rows().predictions[2])]
    assert "rows" not in Page(rows(), tmp_path, rows=0).values("id")


@pytest.mark.parametrize("options", [{"text": {"age": "Age"}}, {"rows": [7]}, {"compare": "2024"}])
def test_a_mistake_leaves_the_old_file(options, tmp_path):
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises((ValueError, IndexError, TypeError), match=next(iter(options))):
        rows().report(path, **options)
    assert path.read_text() == "old"
