"""Explain one patient's prediction until it is precise enough, print it, and plot the run."""

from sklearn.datasets import load_diabetes
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import bayeshap as bs

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
model = make_pipeline(StandardScaler(), SVR(C=100)).fit(X, y)

result = bs.explain(model, X[:1], background=X, until=bs.Width(relative=0.02))
print(result)

result.plot.convergence(max_features=4).figure.savefig("quickstart.png", dpi=110)
print("\nSaved quickstart.png")
