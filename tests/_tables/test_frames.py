"""Frames reach the model with their names and dtypes, and give the values of the definition."""

import datetime as dt
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from input_cases import BIG, PANDAS, POLARS, assert_exact, brute_force, cell_model, fingerprint
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBRegressor

import bayeshap as bs

PEOPLE = {"age": [31, 45, 62], "pay": [1.5, 2.0, 0.25], "job": ["a", "b", None]}


@pytest.mark.parametrize("name", PANDAS)
def test_pandas_dtypes(name):
    column = PANDAS[name]
    frame = pd.DataFrame({5: column, 0: np.arange(len(column)) / 2})
    result = bs.explain(cell_model, frame.iloc[-2:], frame, method="exact")
    assert_exact(result, brute_force(cell_model, frame.iloc[-2:], frame))
    assert list(result.feature_names) == ["5", "0"]
    pd.testing.assert_frame_equal(result.data, frame.iloc[-2:])


@pytest.mark.parametrize("name", POLARS)
def test_polars_dtypes(name):
    frame = pl.DataFrame({"b": POLARS[name], "a": np.arange(len(POLARS[name])) / 2})
    result = bs.explain(cell_model, frame[-2:], frame, method="exact")
    assert_exact(result, brute_force(cell_model, frame[-2:], frame))
    assert fingerprint(result.data) == fingerprint(frame[-2:])


def test_polars_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import polars as pl, bayeshap as bs
frame = pl.DataFrame({"s": pl.Series(["a", "b", None], dtype=pl.Categorical), "n": [1, None, 5]})
model = lambda f: 3 * (f["s"] == "a").cast(int).fill_null(0) + f["n"].fill_null(0)
print(bs.explain(model, frame[:1], frame).values.round(9).tolist(), "pandas" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "[[2.0, -1.0]] False", done.stderr


def series(cells, dtype=None):
    return pd.Series(cells, dtype=dtype)


def categories(cells, known, ordered=False):
    return pd.Series(pd.Categorical(cells, known, ordered))


NOON = pd.Timestamp("2020-01-01 12:00", tz="UTC")
# The background's column, the row's, and the two as the model must get them.
JOINS = {
    "int, float": (series([1, 2]), series([2.5]), series([1, 2, 2.5])),
    "float32, int": (series([1.5], "f4"), series([2]), series([1.5, 2], "f4")),
    "float32, float64": (series([1.5], "f4"), series([0.1]), series([1.5, 0.1])),
    "int8, int64": (series([1], "i1"), series([300]), series([1, 300])),
    "large int, whole float": (series([BIG + 1]), series([2.0]), series([BIG + 1, 2])),
    "int, None": (series([1]), series([None]), series([1, np.nan])),
    "float, None": (series([1.5]), series([None]), series([1.5, np.nan])),
    "bool, None": (series([True]), series([None]), series([1, np.nan])),
    "bool, object": (series([True]), series([False], object), series([True, False])),
    "Int, float": (series([1, None], "Int64"), series([2.5]), series([1, None, 2.5], "Float64")),
    "Int, NaN": (series([BIG + 1], "Int64"), series([np.nan]), series([BIG + 1, None], "Int64")),
    "int, Int": (series([1]), series([2], "Int64"), series([1, 2], "Int64")),
    "str, NaN": (series(["a"]), series([np.nan]), series(["a", np.nan])),
    "string, object": (series(["a"], "string"), series(["b"], object), series([*"ab"], "string")),
    "object, str": (series([None], object), series(["b"]), series([None, "b"], object)),
    "zones": (
        series([NOON]),
        series([NOON.tz_convert("Asia/Tokyo") + pd.Timedelta("1h")]),
        series([NOON, NOON + pd.Timedelta("1h")]),
    ),
    "units": (series([0], "M8[s]"), series([1], "M8[ns]"), series([0, 1], "M8[ns]")),
    "other order": (
        categories(["a"], ["b", "a"]),
        categories(["b"], ["a", "b", "unused"]),
        categories(["a", "b"], ["b", "a"]),
    ),
    "new category": (
        categories(["c"], ["c", "b"]),
        categories(["a"], ["a", "c"]),
        categories(["c", "a"], ["c", "b", "a"]),
    ),
    "category, str": (categories(["b"], ["b"]), series(["a"]), categories([*"ba"], [*"ba"])),
    "str, category": (series(["a"]), categories(["b"], [*"ba"]), categories([*"ab"], [*"ba"])),
    "category, float": (categories([1], [2, 1]), series([2.0]), categories([1, 2], [2, 1])),
    "ordered": (
        categories(["high"], ["low", "high"], True),
        categories(["mid"], ["low", "mid", "high"], True),
        categories(["high", "mid"], ["low", "mid", "high"], True),
    ),
    "polars int, float": (pl.Series([1, None]), pl.Series([2.5]), pl.Series([1.0, None, 2.5])),
    "polars null": (pl.Series(["a"]), pl.Series([None]), pl.Series(["a", None])),
    "polars enums": (
        pl.Series(["c"], dtype=pl.Enum([*"cb"])),
        pl.Series(["a"], dtype=pl.Enum([*"ac"])),
        pl.Series([*"ca"], dtype=pl.Enum([*"cba"])),
    ),
    "polars categorical, string": (
        pl.Series(["c"], dtype=pl.Categorical),
        pl.Series(["a"]),
        pl.Series([*"ca"], dtype=pl.Categorical),
    ),
    "polars units": (
        pl.Series([0]).cast(pl.Datetime("ms")),
        pl.Series([1]).cast(pl.Datetime("ns")),
        pl.Series([0, 1]).cast(pl.Datetime("ns")),
    ),
}


@pytest.mark.parametrize("name", JOINS)
def test_columns_of_two_dtypes_meet_in_one_that_loses_nothing(name):
    background, row, both = (column.to_frame("c") for column in JOINS[name])
    batches = []
    result = bs.explain(lambda f: batches.append(f) or cell_model(f), row, background)
    assert_exact(result, brute_force(cell_model, both[-1:], both[:-1]))
    assert fingerprint(batches[0][:0]) == fingerprint(both[:0])


@pytest.mark.parametrize(
    ("background", "row"),
    [
        (series([1]), series(["1"])),
        (series(["1"]), series([1])),
        (series([1.5]), series(["1.5"], object)),
        (series([BIG + 1]), series([0.5])),
        (series([BIG + 1], "Int64"), series([0.5])),
        (series([NOON]), series([NOON.tz_localize(None)])),
        (series([NOON]), series(["2020-01-01"])),
        (categories([1], [1, 2]), series(["1"])),
        (pl.Series([1]), pl.Series(["1"])),
        (pl.Series(["1"]), pl.Series([1])),
        (pl.Series([BIG + 1]), pl.Series([0.5])),
        (pl.Series([dt.date(2020, 1, 1)]), pl.Series([3])),
    ],
)
def test_columns_that_cannot_meet_are_refused(background, row):
    with pytest.raises(ValueError, match=r"column 'c'.*same dtype"):
        bs.explain(pytest.fail, row.to_frame("c"), background.to_frame("c"))


def test_a_new_category_of_unknown_rank_gets_a_warning():
    background = categories(["low"], ["low", "high"], True).to_frame("c")
    with pytest.warns(UserWarning, match="'mid'.*ranked last"):
        bs.explain(cell_model, {"c": "mid"}, background)


@pytest.mark.parametrize("frame", [pd.DataFrame(PEOPLE), pl.DataFrame(PEOPLE)])
@pytest.mark.parametrize(
    "row",
    [
        pd.DataFrame(PEOPLE).iloc[1],
        {"age": 45, "pay": 2, "job": "b"},
        [{"age": 45, "pay": 2, "job": "b"}],
        [45, 2.0, "b"],
        np.array([[45, 2.0, "b"]], object),
    ],
)
def test_a_row_with_no_dtypes_takes_the_backgrounds(frame, row):
    assert_exact(bs.explain(cell_model, row, frame), brute_force(cell_model, frame[1:2], frame))


def test_numeric_series_and_arrays_go_with_frames():
    frame = pd.DataFrame({"n": [1, 2, 7], "x": np.float32([0.1, 0.2, 0.3])})
    expected = brute_force(cell_model, frame[:1], frame)
    assert_exact(bs.explain(cell_model, frame.iloc[0], frame), expected)
    assert_exact(bs.explain(cell_model, frame.to_numpy()[0], frame), expected)
    assert_exact(bs.explain(cell_model, frame[:1], frame.to_numpy()), expected)
    baseline = bs.explain(cell_model, frame[:1], frame.iloc[2][::-1])
    assert_exact(baseline, brute_force(cell_model, frame[:1], frame[2:]))
    mean = bs.explain(lambda f: f["n"] * 3, frame[:1], frame.mean())
    assert_exact(mean, [[3 - 10, 0]])
    assert_exact(bs.explain(lambda f: f["n"], frame.iloc[0], frame.iloc[2]), [[-6, 0]])
    column = bs.explain(lambda f: f["n"] * 3, frame["n"], frame[["n"]])
    assert_exact(column, [[-7], [-4], [11]])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(make):
    frame = make({"a": [1.0, 2.0], "b": [30.0, 50.0], "c": [0.0, 8.0]})
    result = bs.explain(lambda f: f.to_numpy() @ [1, 2, 3], frame[["c", "a", "b"]][:1], frame)
    assert list(result.feature_names) == list(result.data.columns) == ["c", "a", "b"]
    assert_exact(result, [[-12, -0.5, -20]])


@pytest.fixture(scope="module")
def loans():
    rng, n = np.random.default_rng(0), 300
    frame = pd.DataFrame(
        {
            "net pay": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "job": pd.Categorical(rng.choice([*"abcd", None], n), [*"dbac"]),
            "age": rng.integers(20, 70, n),
        }
    )
    y = (1 + frame["net pay"].fillna(2)) * frame["job"].isin([*"ad"]) + frame["age"] / 30
    return frame, y


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_pipeline_with_strings_and_missing_values(loans, make):
    frame = make({name: [None if pd.isna(v) else v for v in c] for name, c in loans[0].items()})
    steps = make_column_transformer((OneHotEncoder(), ["job"]), remainder=SimpleImputer())
    model = make_pipeline(steps, LogisticRegression(solver="liblinear")).fit(frame, loans[1] > 1.5)
    rows, background = frame[:2], frame[2:30]
    expected = brute_force(lambda f: model.predict_proba(f)[:, 1], rows, background)
    assert_exact(bs.explain(model, rows, background, output=True, method="exact"), expected)


@pytest.mark.parametrize(
    ("model", "booster"),
    [
        (LGBMRegressor(n_estimators=8, min_data_per_group=5, n_jobs=1, verbose=-1), "booster_"),
        (XGBRegressor(n_estimators=8, enable_categorical=True, n_jobs=1), "_Booster"),
    ],
)
def test_boosted_trees_with_categories_of_another_set_and_columns_in_another_order(
    loans, model, booster
):
    frame, y = loans
    model.fit(frame, y)
    rows, background = frame[frame["job"] == "a"][:2], frame[:25]
    expected = brute_force(model.predict, rows, background)[:, ::-1]
    assert abs(expected[:, 1]).min() > 0.01
    fresh = rows.astype({"job": str}).astype({"job": "category"}).iloc[:, ::-1]
    for asked in (model, model.predict, getattr(model, booster)):
        result = bs.explain(asked, fresh, background.iloc[:, [1, 0, 2]], method="exact")
        assert_exact(result, expected)


def test_an_array_is_not_guessed_at_when_the_frame_is_out_of_order():
    frame = pd.DataFrame({"a": [1.0, 2.0, 4.0], "b": [3.0, 1.0, 0.0]})
    model = LinearRegression().fit(frame, [1, 2, 3])
    with pytest.raises(ValueError, match="background has no column names"):
        bs.explain(model, frame[["b", "a"]], frame.to_numpy())


def test_neither_the_model_nor_the_caller_can_edit_the_other():
    def frame():
        return pd.DataFrame({**PEOPLE, "tags": [[1], [2], []]}, index=[7, 8, 9])

    def editing(batch):
        answer = cell_model(batch)
        batch["tags"].iloc[0].append(0)
        batch.iloc[:, :2] = 0
        batch.loc[:, "job"] = "z"
        del batch["age"]
        return answer

    given = frame()
    result = bs.explain(editing, given, given)
    assert_exact(result, brute_force(cell_model, frame(), frame()))
    pd.testing.assert_frame_equal(given, frame())
    editing(given)
    editing(result.data)
    pd.testing.assert_frame_equal(result.data, frame())
    pd.testing.assert_frame_equal(result[1:].data, frame()[1:])
