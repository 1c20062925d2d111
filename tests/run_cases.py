"""One small call for each entry point and estimator. Saved fixtures rely on these very models."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import bayeshap as bs

rng = np.random.default_rng(0)
TRAIN = rng.normal(size=(40, 8)).round(2)
LABELS = (TRAIN[:, 0] + rng.normal(size=40) > 0).astype(int)
LEVELS = rng.integers(2, size=(40, 8)).astype(float)
FRAME = pd.DataFrame(TRAIN, columns=list("abcdefgh")).assign(
    town=pd.Categorical(rng.choice(["Ayr", "Bath"], 40)),
    note=pd.array(rng.choice(["x", None], 40), dtype="string"),
)
IMAGE = rng.integers(256, size=(6, 6, 3), dtype=np.uint8)
TEXT = "a fine film with a not so fine end to it"


def score(x):
    """Without BLAS, whose rounding depends on the batch."""
    return np.tanh((x * np.linspace(0.2, 0.9, x.shape[1])).sum(axis=1) - x[:, 0] * x[:, 1] - 1)


def slope(x):
    inner = np.tile(np.linspace(0.2, 0.9, x.shape[1]), (len(x), 1))
    inner[:, :2] -= x[:, 1::-1]
    return (1 - score(x) ** 2)[:, None] * inner


def game(s):
    return score(s.astype(float) - 0.4)


def proba(x):
    p = 0.5 + 0.45 * score(x)
    return np.column_stack([1 - p, p])


def on_frame(x):
    assert x.dtypes.astype(str).equals(FRAME.dtypes.astype(str))
    extra = np.column_stack([x["town"] == "Ayr", x["note"].isna()])
    return score(np.hstack([x.iloc[:, :8].to_numpy(), extra]))


def on_texts(texts):
    return np.array([np.sin(len(text) / 9) + text.count("fine") for text in texts])


def on_images(images):
    return np.sin((images / 255 * np.arange(6)[:, None]).sum(axis=(1, 2, 3)) / 20)


def absolute(prediction, label):
    return np.abs(prediction - label)


def jitter(inputs, keep, rng):
    return np.where(keep, inputs, inputs + 0.1 * rng.normal(size=inputs.shape))


@dataclass
class Case:
    entry: str
    model: object
    data: tuple
    budget: int
    options: dict = field(default_factory=dict)

    def __call__(self, model=None, **options):
        options = {"budget": self.budget, **self.options, **options}
        return getattr(bs, self.entry)(model or self.model, *self.data, **options)

    @property
    def more_rows(self):
        """The explained rows beyond one a game, which a check of the model asks again too."""
        return len(self.data[0]) - 1 if self.entry == "explain_global" else 0

    @property
    def functions(self):
        return {name: value for name, value in self.options.items() if callable(value)}


def table(model=score, train=TRAIN, **options):
    return Case("explain", model, (train[:2], train), 400, options)


CASES = {
    "game": Case("explain_game", game, (11,), 120),
    "kernel": Case("explain_game", game, (11,), 120, {"method": "kernel"}),
    "permutation": Case("explain_game", game, (11,), 300, {"method": "permutation"}),
    "meta": Case("explain_game", game, (11,), 120, {"method": "meta"}),
    "owen": Case("explain_game", game, (11,), 400, {"method": "owen"}),
    "text": Case("explain_text", on_texts, (TEXT,), 120),
    "image": Case("explain_image", on_images, (IMAGE,), 120, {"grid": 3}),
    "table": table(),
    "classes": table(proba, link="logit", background_weights=np.arange(40.0), fixed=[7]),
    "frame": table(on_frame, FRAME, groups={"ab": ["a", "b"]}),
    "gradient": Case("explain", score, (TRAIN[:1], TRAIN), 900, {"gradient": slope}),
    "gaussian": table(removal="gaussian"),
    "copula": table(on_frame, FRAME, removal="copula"),
    "empirical": table(train=LEVELS, removal="empirical"),
    "own_removal": table(removal=jitter),
    "loss": Case("explain_loss", proba, (TRAIN[:2], LABELS[:2], TRAIN[:4]), 400, {"loss": "log"}),
    "global": Case("explain_global", score, (TRAIN, LABELS, TRAIN[:4]), 2500, {"loss": absolute}),
}


def gap_of_audit():
    return bs.fairness.audit(score, TRAIN, LABELS, budget=1000).gap


class Counted:
    """A model that counts its inputs, and raises `error` at call number `fails_at`."""

    def __init__(self, model, fails_at=None, error=KeyboardInterrupt):
        self.model, self.fails_at, self.error = model, fails_at, error
        self.calls = self.inputs = 0

    def __call__(self, batch):
        self.calls += 1
        if self.calls == self.fails_at:
            raise self.error
        self.inputs += len(batch)
        return self.model(batch)


def assert_same(result, other):
    for name in ("values", "std", "base_values", "predictions", "n_evaluations", "stop_reason"):
        np.testing.assert_array_equal(getattr(result, name), getattr(other, name), err_msg=name)
