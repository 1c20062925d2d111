"""Leading features that depend on one another are named, with the groups that join them."""

import numpy as np
import pandas as pd
import pytest

import bayeshap as bs

N = 300
RNG = np.random.default_rng(0)
A, B, NOISE = RNG.normal(size=(3, N))
LETTERS = np.array(list("qwertyuiop"))


def model(x):
    """Every column counts, whatever its type."""
    hashed = (pd.util.hash_array(x[name].astype(str).to_numpy(object)) % 7 for name in x)
    return sum(hashed).astype(float)


def diagnosed(first, second, rows=3, background=N, **options):
    X = pd.DataFrame({"first": first, "second": second, "other": NOISE})
    result = bs.explain(model, X[:rows], X[-background:], **options)
    return result.diagnose(), X


DEPENDENT = {
    "numbers": (A, -np.exp(A + 0.4 * B)),
    "not monotone": (A, A**2),
    "with missing cells": (np.where(B > 1.3, np.nan, A), A + 0.2 * B),
    "a number and its classes": (A, LETTERS[np.digitize(A, [-1, 0, 1])]),
    "nested categories": (LETTERS[np.arange(N) % 10], LETTERS[np.arange(N) % 5]),
}
INDEPENDENT = {
    "numbers": (A, B),
    "mildly correlated": (A, 0.5 * A + B),
    "identifiers": (A, [f"id{i}" for i in range(N)]),
    "two identifiers": ([f"a{i}" for i in range(N)], [f"b{i}" for i in range(N)]),
    "many levels": (RNG.integers(60, size=N).astype(str), RNG.integers(60, size=N).astype(str)),
}


@pytest.mark.parametrize("kind", DEPENDENT)
def test_dependent_features_are_named_and_their_groups_join_them(kind):
    found, X = diagnosed(*DEPENDENT[kind])
    assert [set(columns) for columns in found.groups.values()] == [{"first", "second"}]
    assert "Trust" not in found.verdict
    assert "arbitrary" in found.verdict
    assert f"groups={found.groups!r}" in found.advice[0]
    joined = bs.explain(model, X[:3], X, groups=found.groups).diagnose()
    assert (joined.groups, joined.verdict) == ({}, "Trust these values: they are exact.")


@pytest.mark.parametrize("kind", INDEPENDENT)
def test_other_features_are_not(kind):
    assert diagnosed(*INDEPENDENT[kind])[0].groups == {}


def test_the_explained_rows_stand_in_for_a_baseline():
    found, _ = diagnosed(*DEPENDENT["a number and its classes"], rows=60, background=1)
    assert "dependent in the explained rows" in found.findings[0]


def test_the_users_own_groups_are_kept_and_an_unused_twin_is_not_named():
    X = pd.DataFrame({"a": A, "b": A + 0.1 * B, "c": B, "d": NOISE, "e": -B, "twin": NOISE})
    groups = {"first": ["a", "c"], "last": ["d"]}
    result = bs.explain(lambda x: x["a"] + x["b"] + x["d"], X[:3], X, groups=groups)
    found = {name: set(columns) for name, columns in result.diagnose().groups.items()}
    assert sorted(found.values(), key=len) == [{"d"}, {"a", "b", "c"}]


def test_the_report_and_a_global_importance_name_them(tmp_path):
    X = pd.DataFrame({"area": A, "cars": np.round(2 * A)})
    result = bs.explain_global(lambda x: x.sum(axis=1), X[:40], X[:40].sum(axis=1), X[:40])
    result.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "are strongly dependent" in page
    assert 'class="verdict doubtful"' in page
    assert "groups=" in page
