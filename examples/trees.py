"""A tree model's exact values: with no background, as XGBoost has them, and against one."""

import numpy as np
import xgboost
from sklearn.datasets import load_breast_cancer

import bayeshap as bs

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
booster = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X, y), 100)

result = bs.explain(booster, X)
print(result.summary().head(5), end="\n\n")
own = booster.predict(xgboost.DMatrix(X), pred_contribs=True)[:, :-1]
np.testing.assert_allclose(result.values, own, atol=1e-5)

result = bs.explain(booster, X[:1], background=X, link="margin")
print(result)
assert result.stop_reason == "exact"
