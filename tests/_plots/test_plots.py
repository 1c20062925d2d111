from itertools import pairwise

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from plot_cases import LONG, as_if_from_a_network, game, play, sampled, table, unfinished

import bayeshap as bs
from bayeshap._plots import words
from bayeshap._plots.cells import Column
from bayeshap._plots.view import Estimates

matplotlib.use("Agg")

SINGLE = ["forest", "waterfall", "bar", "beeswarm", "ranks", "density"]
PANELS = ["convergence", "diagnostics"]
STRICT = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.fixture(autouse=True)
def _closed():
    plt.close("all")
    yield
    plt.close("all")


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def title(ax):
    return ax.get_title("left")


def segments(ax, axis=0):
    (lines,) = (artist for artist in ax.collections if artist.get_gid() == "intervals")
    return np.array(lines.get_segments())[..., axis]


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label() == label)
    return found


@STRICT
@pytest.mark.parametrize("kind", [*SINGLE, "scatter", *PANELS])
def test_awkward_names_and_cells_draw_inside_the_figure_and_leave_the_style(kind):
    result, style = table(), dict(matplotlib.rcParams)
    figure = getattr(result.plot, kind)().figure
    figure.draw_without_rendering()
    box = figure.get_tightbbox()
    assert box.x0 >= 0
    assert box.x1 <= figure.get_figwidth()
    assert "output yes" in figure.get_suptitle() + title(figure.axes[0])
    assert dict(matplotlib.rcParams) == style


@STRICT
@pytest.mark.parametrize("kind", [*SINGLE, *PANELS])
@pytest.mark.parametrize("case", ["exact", "zero", "network"])
def test_results_with_no_width_or_no_rounds_draw(kind, case):
    result = {
        "exact": lambda: game(d=4),
        "zero": lambda: game(0.0, d=4),
        "network": lambda: as_if_from_a_network(game(d=7, budget=60)),
    }[case]()
    figure = getattr(result.plot, kind)().figure
    if kind == "diagnostics":
        assert "no regression" in figure.texts[-1].get_text()
    else:
        assert len(names(figure.axes[0])) == len(result.values)
        assert np.isfinite(figure.axes[0].get_xlim()).all()


@pytest.mark.parametrize("kind", ["forest", "bar"])
def test_the_intervals_drawn_are_the_results(kind):
    result = game()
    order = np.argsort(-np.abs(result.values))
    ax = getattr(result.plot, kind)(level=0.8)
    assert names(ax) == [f"x{j}" for j in order]
    np.testing.assert_allclose(segments(ax), np.transpose(result.interval(0.8))[order])
    assert "80%" in title(ax)


@pytest.mark.parametrize("make", [lambda r: r, sampled])
def test_the_rest_are_folded_with_their_joint_interval(make):
    result = make(game())
    ax = result.plot.forest(max_features=1)
    assert names(ax)[-1] == "11 other features"
    # By efficiency, the rest are the total less the largest.
    largest, rest = segments(ax)
    np.testing.assert_allclose(
        rest, result.values.sum() - largest[::-1], atol=0.15 * np.ptp(largest)
    )


def test_the_waterfall_runs_from_the_base_value_to_the_prediction():
    result = table()[0]
    ax = result.plot.waterfall(max_features=3)
    starts = np.array([bar.get_x() for bar in ax.containers[0]])
    ends = starts + [bar.get_width() for bar in ax.containers[0]]
    np.testing.assert_allclose(
        [starts[-1], ends[0]], [result.base_values[1], result.predictions[1]]
    )
    np.testing.assert_allclose(starts[:-1], ends[1:])
    assert ((segments(ax)[:3, 0] < ends[:3]) & (ends[:3] < segments(ax)[:3, 1])).all()
    assert {"Home = rent", "age = missing"} <= set(names(result.plot.waterfall()))


@pytest.mark.parametrize("scale", [1e-12, 1e12])
@pytest.mark.parametrize("kind", ["forest", "waterfall", "density"])
def test_the_units_of_the_output_only_scale_the_picture(kind, scale):
    plain, scaled = (getattr(game(s).plot, kind)() for s in (1.0, scale))
    np.testing.assert_allclose(np.divide(scaled.get_xlim(), scale), plain.get_xlim(), atol=0.05)


def test_a_hundred_features_do_not_overlap():
    result = bs.explain_game(play, 100, budget=600, engine=bs.Conjugate(interactions=False))
    ax = result.plot.forest(max_features=None)
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(boxes) == 100
    assert not any(a.overlaps(b) for a, b in pairwise(boxes))
    assert "top 10 of 100 features" in title(result.plot.ranks())


def test_the_bars_of_many_rows_are_the_importance():
    rows = np.random.default_rng(0).normal(size=(50, 6))
    result = bs.explain(lambda x: np.tanh(x.sum(axis=1)), rows[:3], rows, budget=400)
    expected = result.importance().sort_values("importance", ascending=False)
    np.testing.assert_allclose(segments(result.plot.bar()), expected[["lower", "upper"]])


def test_rank_chances_add_up_for_each_feature():
    ax = game().plot.ranks(max_features=5)
    chances = ax.collections[0].get_array()
    assert chances.shape == (5, 6)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert names(game().plot.ranks(by="negative"))[0] == f"x{game().values.argmin()}"


def test_densities_peak_at_the_values():
    result = game()
    for each in (result, sampled(result)):
        ax = each.plot.density(features=["x3", 0])
        for curve, j in zip(ax.lines, (3, 0), strict=False):
            peak = curve.get_xdata()[curve.get_ydata().argmin()]
            assert abs(peak - result.values[j]) < result.std[j]


def test_scatter_keeps_every_row_with_missing_values_in_a_slot():
    result = table()
    ax = result.plot.scatter("age", color="Home")
    np.testing.assert_allclose(segments(ax, 1), np.stack(result.interval(), -1)[:, 3, 1])
    assert ax.get_xticklabels()[-1].get_text() == "missing"
    assert sum(len(dots.get_offsets()) for dots in ax.collections[1:]) == 6
    assert "rent" in [x.get_text() for x in result.plot.scatter("Home", color=0).get_xticklabels()]
    with pytest.raises(ValueError, match="needs rows of a table"):
        game().plot.scatter()


def test_rare_levels_are_counted_and_dates_keep_their_order():
    column = Column.of(["a", "a", "b", "b", "c", "d", None], most_levels=3)
    assert column.levels == ("a", "b", "2 others")
    np.testing.assert_array_equal(column.numbers, [0, 0, 1, 1, 2, 2, np.nan])
    days = Column.of(list(np.array(["2020-01-03", "2020-01-01"], "datetime64[D]")))
    assert days.numbers[0] - days.numbers[1] == 2


def test_convergence_shows_the_rounds_the_threshold_and_the_forecast():
    with pytest.warns(UserWarning, match="budget ran out"):
        result = bs.explain_game(play, 14, budget=200, until=bs.Width(absolute=1e-4))
    left, right = result.plot.convergence(max_features=2).axes
    low, high = result.interval()
    assert line(right, "widest").get_xydata()[-1] == pytest.approx([200, (high - low).max()])
    assert line(right, "threshold").get_ydata()[0] == 1e-4
    assert line(right, "expected stop").get_xdata()[0] == 200 + result.evaluations_to_go()
    assert (np.diff(line(right, "forecast").get_ydata()) < 0).all()
    j = np.abs(result.values).argmax()
    drawn = {round(x.get_ydata()[0], 6): x.get_xdata() for x in left.lines[:-1]}
    np.testing.assert_allclose(drawn[max(y for y in drawn if y < 0.5)], [low[j], high[j]])


def test_convergence_says_when_there_is_nothing_to_converge():
    figure = bs.explain_game(lambda s: s @ [1, 2], 2).plot.convergence()
    assert "nothing to converge" in figure.axes[1].texts[0].get_text()


@pytest.mark.slow
def test_diagnostics_of_a_sampler_has_arviz_panels():
    figure = sampled(game(1e-12), divergences=3).plot.diagnostics(max_features=1)
    trace, rank, size = figure.axes
    assert len(trace.lines) == 4
    assert len(rank.lines) >= 4
    assert "effective sample size" in title(size)
    assert "3 divergences" in figure.get_suptitle()


def test_the_default_output_is_the_likeliest_class_or_else_the_first():
    def classes(s):
        scores = np.exp(s @ np.array([[0, 0, 1], [0, 1, 1]]))
        return scores / scores.sum(axis=1, keepdims=True)

    result = bs.explain_game(classes, 2)
    assert "output 2" in title(result.plot.forest())
    assert "output 1" in title(result.plot.forest(output=1))
    assert "output 0" in title(bs.explain_game(lambda s: 3.0 * s, 2).plot.forest())


def test_rows_without_values_are_named_in_the_title():
    result = unfinished(table())
    assert "5 of 6 rows" in title(result.plot.forest())
    assert "row 1 of 6" in title(result.plot.waterfall())
    with pytest.raises(ValueError, match="refine"):
        result[0].plot.forest()


@pytest.mark.parametrize("kind", [*SINGLE, "scatter"])
def test_given_axes_are_used(kind):
    _, ax = plt.subplots()
    assert getattr(table()[:2].plot, kind)(ax=ax) is ax
    assert len(plt.get_fignums()) == 1


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("forest", {"output": "maybe"}, "'no', 'yes'"),
        ("forest", {"level": 95}, "between 0 and 1"),
        ("bar", {"max_features": 0}, "at least 1"),
        ("waterfall", {"ax": "left"}, "matplotlib Axes"),
        ("scatter", {"feature": "height"}, "Unknown feature"),
        ("density", {"features": []}, "empty"),
        ("ranks", {"by": "size"}, "by must be"),
        ("convergence", {"until": 0.05}, "until must be a rule"),
    ],
)
def test_bad_options_are_refused_before_a_figure_is_made(kind, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(table().plot, kind)(**options)
    assert not plt.get_fignums()


def test_long_names_stay_distinct():
    cut = words.short_names([LONG + " a " + LONG, LONG + " b " + LONG, "c"])
    assert len(set(cut)) == 3
    assert max(map(len, cut)) <= 40
    assert "…a " in cut[0]
    assert "…b " in cut[1]


def test_numbers_of_one_scale_share_a_style():
    assert [words.number(x, 9.8e7) for x in (9.8e7, 5176291)] == ["98,000,000", "5,176,291"]
    assert [words.number(x, 1, signed=True) for x in (0.5, -0.001, 0)] == ["+0.50", "≈0", "0"]
    mean, half = np.array([2.07e-4]), np.array([0.159402])
    assert words.readings(Estimates(mean, mean - half, mean + half)) == ["≈0 ± 0.159"]


def test_the_axis_names_the_scale():
    rows = np.eye(2)
    result = bs.explain(lambda x: np.exp(x @ [1, 2]), rows, 0 * rows, link="log")
    for kind in ("forest", "bar", "beeswarm", "density"):
        assert getattr(result.plot, kind)().get_xlabel().endswith("(logarithm)")


def test_an_estimate_never_reads_as_exact():
    mean, half = np.array([1.5, 0.5, 0.25]), np.array([0.2, 1e-9, 0])
    read = words.readings(Estimates(mean, mean - half, mean + half))
    assert read == ["+1.500 ± 0.200", "+0.500 ± 0.001", "+0.250"]
    assert words.number(1.234e-12, 2e-12) == "1.23e\N{MINUS SIGN}12"
