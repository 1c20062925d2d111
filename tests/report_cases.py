"""A result whose every name would do harm if it were read as markup, a script or a formula."""

import numpy as np
import pandas as pd

import bayeshap as bs

MARKUP = '"><img src=x onerror="window.harmed=1">'
NAMES = [MARKUP, "</script><script>window.harmed=1</script>", "=1+1", "{{ 7*7 }} $a_{$ ]]>\x0b年齢"]
LABELS = ["@SUM(A1)", "</td></table><!--", *(f"id{i}" for i in range(28))]
TEXT = {"=1+1": "\t=1+2 <b>bold</b>"}
ONLY_IN_BACKGROUND = "a level of the background alone"


def hostile():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(30, 4)), LABELS, NAMES)
    X[MARKUP] = rng.choice([MARKUP, "</text><script>window.harmed=1</script>"], 30)
    X.iloc[:2, 2] = 9.0
    background = X[:3].assign(**{MARKUP: ONLY_IN_BACKGROUND, "=1+1": 0.0, NAMES[1]: 0.918273645})

    def model(x):
        score = x[NAMES[1:]].sum(axis=1) + (x[MARKUP] == MARKUP) * x["=1+1"]
        return pd.DataFrame({"other": -score, MARKUP: score})

    return bs.explain(model, X, background, order=2)
