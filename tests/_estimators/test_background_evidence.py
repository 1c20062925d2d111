"""What the permutation estimator keeps: both sides, the design, and many outputs."""

import hashlib
from dataclasses import replace

import numpy as np
from scipy.special import softmax
from truth import least_hits, network

import bayeshap as bs
from bayeshap._estimators.permutations import strata
from bayeshap._estimators.permutations.fit import fit_permutations

X = np.random.default_rng(0).standard_t(3, size=(500, 12))
MODEL = network(12, 0)


def test_both_sides_of_each_permutation_can_be_had_again():
    background = np.where(np.random.default_rng(1).random(X.shape) < 0.2, X[0], X)
    evidence = bs.explain(MODEL, X[0], background, budget=3000)._record.runs[0].evidence
    for sign in (1, -1):
        sides = (evidence.contributions + sign * evidence.half_gaps)[..., 0]
        for row, ranks, found in zip(evidence.rows, evidence.ranks, sides, strict=True):
            places = ranks if sign == 1 else 11 - ranks
            worth = MODEL(np.where(places < np.arange(13)[:, None], X[0], background[row]))
            np.testing.assert_allclose(found, np.diff(worth)[places], atol=1e-12)


def test_a_saved_design_outlives_a_change_to_the_strata(tmp_path, monkeypatch):
    result = bs.explain(MODEL, X[0], X, budget=4000)
    result.save(tmp_path / "result")
    monkeypatch.setattr(strata, "FEWEST_ROWS", 10**6)
    assert not bs.explain(MODEL, X[0], X, budget=4000)._record.runs[0].evidence.strata.any()
    loaded = bs.load(tmp_path / "result")
    np.testing.assert_allclose(loaded.refit(bs.Conjugate()).values, result.values, rtol=1e-12)
    before, after = (
        r._record.runs[0].evidence for r in (result, loaded.refine(MODEL, budget=6000))
    )
    np.testing.assert_array_equal(after.strata, before.strata)
    seen = np.bincount(after.strata[np.unique(after.rows)]) / np.bincount(after.strata).clip(1)
    np.testing.assert_allclose(after.inclusion, seen[after.strata[after.rows]])


def test_the_strata_of_format_1_stay_as_they_were():
    table = X.copy()
    table[5:, 0] = table[3:, 1] = table[10:, 2] = 0
    record = bs.explain(lambda x: np.tanh(x.sum(axis=1)), table[-1], table, budget=1000)._record
    unrecorded = replace(record.runs[0].evidence, strata=None)
    labels = strata.strata_for(unrecorded, record.game(0).population).labels
    assert hashlib.sha256(labels.tobytes()).hexdigest()[:16] == "4229ff5a7b4be5bd"


def test_many_outputs_are_kept_in_half_precision(monkeypatch, tmp_path):
    weights = np.random.default_rng(0).normal(size=(12, 6)) / 3

    def model(x):
        return softmax(x @ weights, axis=1) * np.logspace(-30, 30, 6)

    plain = bs.explain(model, X[0], X, budget=3000)
    monkeypatch.setattr("bayeshap._estimators.permutations.control_variate.MOST_UNPACKED", 100)
    packed = bs.explain(model, X[0], X, budget=3000)
    whole, evidence = (r._record.runs[0].evidence for r in (plain, packed))
    assert evidence.contributions.dtype == np.float16
    assert evidence.half_gaps is None
    fit = fit_permutations(whole.packed(), plain._record.game(0).population, None)
    assert (abs(fit.mean - plain.values[0]) < 0.02 * plain.std[0]).all()
    np.testing.assert_allclose(packed.values.sum(axis=1), plain.values.sum(axis=1), rtol=1e-10)

    packed.save(tmp_path / "result")
    low, high = bs.load(tmp_path / "result").refine(model, budget=8000).interval()
    exact = bs.explain(model, X[0], X, budget=80_000).values
    assert ((low <= exact) & (exact <= high)).sum() >= least_hits(72, 0.95)
