"""Explain a model and its refits, print the values, and save a plot and a report."""

from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import train_test_split

import bayeshap as bs

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
train, patients, progression, _ = train_test_split(X, y, random_state=0)
model = GradientBoostingRegressor(n_estimators=50, random_state=0).fit(train, progression)

print("One fitted model. Its trees give exact values.\n")
print(bs.explain(model, patients, background=train)[0].top(3))

print("\nTwenty refits show how much of that is the luck of the training set.\n")
refits = bs.Ensemble.bootstrap(model, train, progression)
result = bs.explain(refits, patients, background=train)
print(result[0].summary())

result[0].plot.forest().figure.savefig("quickstart.png", dpi=150, bbox_inches="tight")
result.report("quickstart.html", title="Diabetes a year later")
print("\nSaved quickstart.png and quickstart.html")
