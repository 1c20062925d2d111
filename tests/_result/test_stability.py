"""A deployed model's reasons and values, beside those of its refits."""

import csv
import io
import re
from base64 import b64decode

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.stats import t
from sklearn.linear_model import LinearRegression

import bayeshap as bs

X = pd.DataFrame({"debt": [1.0, 2.0], "age": [1.0, -1.0], "rent": [1.0, 1.0]}, ["Ann", "Bo"])
OWN = np.array([5.0, 2.0, 1.0])
# Three of the ten refits put rent above age, and one of those gives age a negative slope.
SLOPES = np.array([[5 + i / 10, 2.0, 1.0] for i in range(7)] + [[5, 1, 3], [4, 1, 2], [6, -1, 2]])


def linear(slopes):
    return lambda x: x.to_numpy() @ slopes


def explained(slopes=SLOPES):
    refits = bs.Ensemble([linear(each) for each in slopes])
    return bs.explain(linear(OWN), X, 0 * X[:1], refits=refits)


@pytest.fixture(scope="module")
def result():
    yield explained()
    plt.close("all")


def margin(members, level=0.95):
    return t.ppf((1 + level) / 2, len(members) - 1) * members.std(axis=0, ddof=1)


def test_p_refit_is_the_share_of_refits_that_list_the_feature(result):
    assert result[0].reasons(2)["p_refit"].tolist() == pytest.approx([1, 0.7])
    assert result[0].reasons(3)["p_refit"].tolist() == pytest.approx([1, 0.9, 1])
    assert result[0].reasons(1, exclude="debt")["p_refit"].tolist() == pytest.approx([0.7])
    assert result[1].top(2)["p_refit"].to_dict() == pytest.approx({"debt": 1, "age": 0.7})
    assert result[0].top(1, by="negative")["p_refit"].to_dict() == pytest.approx({"rent": 0.7})
    assert "p_refit" not in bs.explain(linear(OWN), X, 0 * X[:1]).reasons()


def test_ranges_are_centred_on_the_models_own_values(result):
    members = SLOPES[:, None] * X.to_numpy()
    for table in (
        result.to_frame(0.8),
        result.summary(0.8).loc[[*result.to_frame().set_index(["row", "feature"]).index]],
    ):
        own, half = (OWN * X.to_numpy()).ravel(), margin(members, 0.8).ravel()
        np.testing.assert_allclose(table["refit_lower"], own - half)
        np.testing.assert_allclose(table["refit_upper"], own + half)
        np.testing.assert_allclose(table["upper"], own)
    table, half = result.importance().loc[X.columns], margin(np.abs(members).mean(axis=1))
    np.testing.assert_allclose(table["refit_upper"], table["importance"] + half)
    np.testing.assert_allclose(table["refit_lower"], np.maximum(table["importance"] - half, 0))
    cohorts = result.importance(by=["a", "b"]).loc["b"].loc[X.columns]
    np.testing.assert_allclose(
        cohorts["refit_upper"], cohorts["importance"] + margin(np.abs(members[:, 1]))
    )


def bands(ax):
    (found,) = (each for each in ax.collections if each.get_gid() == "refits")
    return np.array([[min(x := path.vertices[:, 0]), max(x)] for path in found.get_paths()])


def test_plots_draw_the_ranges_as_bands(result):
    ranges = result[0].summary()[["refit_lower", "refit_upper"]].to_numpy()
    for kind in ("forest", "bar"):
        np.testing.assert_allclose(bands(getattr(result[0].plot, kind)()), ranges)
    np.testing.assert_allclose(bands(result[0].plot.waterfall()), ranges + np.c_[[3, 1, 0]])
    overall = result.importance()[["refit_lower", "refit_upper"]]
    np.testing.assert_allclose(bands(result.plot.bar()), overall)
    rest = bands(result[0].plot.forest(max_features=1))[1]
    np.testing.assert_allclose(rest, 3 + margin(SLOPES[:, 1:].sum(axis=1)) * np.array([-1, 1]))


def test_few_stable_reasons_are_not_green(result, tmp_path):
    shaky = explained(SLOPES * np.where(np.arange(10) < 3, -1, 1)[:, None] ** [0, 1, 1])
    for each, share, tone in ((result, 1.0, "sound"), (shaky, 0.4, "doubtful")):
        found = each.diagnose()
        assert found.stable == pytest.approx(share)
        assert f"{share:.0%} of the reasons are stable" in found.verdict
        assert found.verdict.startswith("Trust") == (tone == "sound")
        each.report(tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text("utf-8")
        assert re.search(rf'"verdict {tone}">\s*<h2>[^<]*{share:.0%} of the reasons', page)
        text = b64decode(re.search(r'text/csv[^,]*,([^"]*)', page)[1]).decode("utf-8-sig")
        shares = [float(line["p_refit"]) for line in csv.DictReader(io.StringIO(text))]
        assert shares == pytest.approx(each.reasons()["p_refit"].tolist())
    assert shaky.refits.diagnose().stable < 0.75


def test_refits_that_were_cut_short_are_said_to_be(tmp_path):
    def interrupted(rows):
        raise KeyboardInterrupt

    refits = bs.Ensemble([linear(SLOPES[0]), interrupted])
    with pytest.warns(UserWarning, match="cut short"):
        result = bs.explain(linear(OWN), X, 0 * X[:1], refits=refits)
    assert result.reasons()["p_refit"].isna().all()
    assert "no values yet for rows Ann, Bo" in " ".join(str(result.summary()).split())
    assert result.diagnose().stable is None
    assert len(bands(result[0].plot.waterfall())) == 0
    result[0].report(tmp_path / "page.html")
    assert not re.search(r"\bnan\b", (tmp_path / "page.html").read_text("utf-8"))


def test_the_advice_names_a_column_that_the_reasons_have():
    rng = np.random.default_rng(0)
    train, y = rng.normal(size=(40, 6)), rng.normal(size=40)
    model = LinearRegression().fit(train, y)
    refits = bs.Ensemble.bootstrap(model, train, y, n=5)
    for given, beside in ((model, refits), (refits, None)):
        found = bs.explain(given, train[:5], train, refits=beside)
        (column,) = re.findall(r"read its (\w+)", " ".join(found.diagnose().advice))
        assert column in found.reasons()
