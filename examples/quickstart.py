"""Train a model, explain one of its predictions, print the summary and save a plot."""

from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import train_test_split

import bayeshap as bs

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
train, patients, progression, _ = train_test_split(X, y, random_state=0)
model = GradientBoostingRegressor(random_state=0).fit(train, progression)

result = bs.explain(model, patients[:3], background=train)

print(result[0].summary())
result[0].plot.forest().figure.savefig("quickstart.png", dpi=150, bbox_inches="tight")
print("Saved quickstart.png")
