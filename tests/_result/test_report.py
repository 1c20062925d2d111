"""What a report's file holds. tests_browser has how it behaves."""

import base64
import csv
import io
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import plot_cases
import pytest
from report_cases import LABELS, MARKUP, NAMES, ONLY_IN_BACKGROUND, TEXT, hostile
from scipy.special import expit
from sklearn.ensemble import GradientBoostingClassifier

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


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_result_has_a_report(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "DEPENDENCES", 1)  # drawing takes most of the time
    make, expected = KINDS[kind]
    page = Page(make(), tmp_path)
    assert expected in page.text
    assert not re.search(r"\b(nan|None|inf)\b", page.text + " ".join(page.values("style")))


def test_zeros_are_not_named_or_plotted(tmp_path):
    result = bs.explain(lambda x: 7 + np.tanh(x[:, 0] / 3), X[:5] / 7, X[5:9], order=2)
    noise = np.broadcast_to([[0], [3e-18], [-7e-18]], (5, 3, 1))
    runs = [
        replace(run, fit=replace(run.fit, mean=run.fit.mean + own))
        for run, own in zip(result._record.runs, noise, strict=True)
    ]
    noisy = bs.Explanation(replace(result._record, runs=tuple(runs)))
    for shown in (noisy, noisy[0]):
        page = Page(shown, tmp_path)
        assert not re.search(r"\bx[12]\b", page.text + " ".join(page.values("alt")))
        assert "It is zero for every pair." in page.text
    assert "No feature is shown to contribute" in Page(noisy[:, "x2"], tmp_path, rows=0).text


@pytest.mark.slow
def test_every_reason_has_a_line_in_its_waterfall_and_its_cell_beside_it(tmp_path):
    slopes = np.r_[-np.arange(2, 14), 0.5, 0.3]
    row = np.r_[np.ones(13), np.nan]
    result = bs.explain(lambda x: np.nan_to_num(x, nan=1) @ slopes, [row, row], np.zeros((1, 14)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sections, "DEPENDENCES", 1)
        text = Page(result, tmp_path, text={"x13": "Existing debt"}).text
    assert "x12 1+0.5" in text
    assert "x13 missing+0.3" in text
    assert "2 other features" in text
    assert "Existing debt (missing)" in text


@pytest.mark.slow
@pytest.mark.parametrize("others", [slice(20), slice(20, 40), 0])
def test_a_reversed_sign_is_shown(others, tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "DEPENDENCES", 1)
    centred = np.r_[X[:10], -X[:10], X[10:20], -X[10:20]]
    ours, theirs = (bs.explain(lambda x, s=s: x @ [1, s, 1], centred, 0 * X[:1]) for s in (2, -2))
    own = ours[0] if others == 0 else ours[:20]
    text = Page(own, tmp_path, rows=0, compare=theirs[others]).text
    assert "From the other result (a function" in text
    if others == 0:
        assert "the contribution changes for x1." in text
    else:
        assert "whatever its sign) shows no change" in text
        assert "The sign of the contribution is reversed for x1." in text


def test_a_table_from_compare_says_which_side_this_result_is(tmp_path):
    ours, theirs = (bs.explain_game(lambda s, k=k: s @ [1, k], 2) for k in (2, 3))
    assert "From this result" in Page(ours, tmp_path, compare=bs.compare(ours, theirs)).text
    assert "to this result" in Page(ours, tmp_path, compare=bs.compare(theirs, ours)).text


def test_the_base_value_in_log_odds_is_given_no_probability(tmp_path):
    result = bs.explain(lambda x: expit(x.sum(axis=1)), np.ones((1, 3)), X[:4], link="logit")
    text = Page(result, tmp_path).text
    assert "mean log odds over" in text
    assert re.findall(r"(\w+) probability ([\d.]+%)", text) == [("Prediction", "95.3%")]


@pytest.mark.parametrize("listed", [0, pytest.param([1], marks=pytest.mark.slow)])
def test_rows_that_are_not_listed_are_not_named(listed, tmp_path):
    mails = [f"MAIL{i}" for i in range(6)]
    rows = pd.DataFrame({"mail": mails, "rank": pd.Categorical(mails, ordered=True), "x": X[:6, 0]})
    rows = rows.rename(lambda i: f"WHO{i}")
    score = lambda x: np.tanh(x["x"] * x["mail"].str[4].astype(int) + x["rank"].cat.codes / 4)  # noqa: E731
    background = pd.concat([rows] * 20).assign(x=np.linspace(-2, 2, 120))
    page = Page(
        plot_cases.unfinished(bs.explain(score, rows, background, budget=250), 4),
        tmp_path,
        rows=listed,
    )
    everything = " ".join(
        [page.source, *(x for a in ("src", "srcset", "href") for x in page.embedded(a))]
    )
    assert set(re.findall(r"WHO\d|MAIL\d", everything)) == ({"WHO1", "MAIL1"} if listed else set())


def test_a_result_with_no_background_names_its_game_scale_and_class(tmp_path):
    labels = np.where(X[:, 0] > 0, "late", "early")
    result = bs.explain(GradientBoostingClassifier(n_estimators=2).fit(X, labels), X[:1])
    text, ax = Page(result, tmp_path).text, result.plot.forest()
    assert all(words in text for words in ("outcome “late”", "path-dependent", "mean raw score"))
    assert "output late · path-dependent" in ax.get_title("left")
    assert ax.get_xlabel() == "Shapley value (raw score)"
    plt.close(ax.figure)


def test_an_audit_names_each_group_with_its_mean(tmp_path):
    people = pd.DataFrame({"old": np.arange(40) % 2 == 0, "x": np.arange(40) % 4})
    text = Page(bs.fairness.audit(lambda x: x["x"] + 0.0, people, "old"), tmp_path).text
    assert "old = Truemean 1.00" in text
    assert "old = Falsemean 2.00" in text
    assert "Width(" not in text.split("Audit record")[0]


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
