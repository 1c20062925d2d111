"""The vocabulary of the file format: the only classes that a file can make the reader build.

A tag is for ever, while its class may be moved or renamed. When a class's fields change, raise
VERSION and add to UPGRADES what turns the old fields into the new ones.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from bayeshap._io import version1

FORMAT = "bayeshap"
VERSION = 2

# A version -> a tag -> from that version's fields to the next one's.
UPGRADES: dict[int, dict[str, Callable[[dict[str, Any]], dict[str, Any]]]] = {
    1: {"posterior": version1.posterior, "run": version1.run}
}

HOMES = {
    "call": "_run.record.Call",
    "settings": "_estimators.settings.Settings",
    "outputs": "_models.model.Outputs",
    "run": "_core.run.Run",
    "round": "_core.answer.Round",
    "answer": "_core.answer.Answer",
    "outlook": "_core.answer.Outlook",
    "state.pairs": "_estimators.coalitions.models.WarmStart",
    "state.chains": "_estimators.permutations.state.Sampled",
    "witnesses": "_core.run.Fingerprint",
    "receipt": "_core.run.Receipt",
    "posterior": "_core.posterior.Posterior",
    "players": "_tables.players.Players",
    "loss": "_games.losses.Loss",
    "problem.game": "_games.plain.PlainProblem",
    "problem.text": "_games.text.TextProblem",
    "problem.image": "_games.image.ImageProblem",
    "problem.table": "_games.local.TableProblem",
    "problem.loss": "_games.loss.LossProblem",
    "problem.global": "_games.loss.GlobalProblem",
    "problem.gap": "_games.gap.GapProblem",
    "removal.marginal": "_games.removal.Removal",
    "removal.gaussian": "_games.conditional.gaussian.Gaussian",
    "removal.copula": "_games.conditional.copula.Copula",
    "removal.empirical": "_games.conditional.empirical.Empirical",
    "removal.custom": "_games.conditional.custom.Custom",
    "dependence": "_games.conditional.gaussian.Dependence",
    "margin": "_games.conditional.margins.Margin",
    "rule.width": "_stopping.width.Width",
    "rule.sign": "_stopping.sign.Sign",
    "rule.top_k": "_stopping.topk.TopK",
    "rule.both": "_stopping.rule.Both",
    "rule.either": "_stopping.rule.Either",
    "rule.limited_by_data": "_stopping.limited.LimitedByData",
    "engine.conjugate": "_estimators.conjugate.Conjugate",
    "engine.numpyro": "_estimators.nuts.engine.NumPyro",
    "evidence.pairs": "_core.evidence.Pairs",
    "evidence.chains": "_core.evidence.Permutations",
    "evidence.guided": "_estimators.permutations.control_variate.Guided",
    "evidence.sums": "_estimators.enumeration.estimator.Sums",
    "evidence.draws": "_estimators.classical.estimator.Draws",
}
# A field's name in files, where it is not the class's own.
STORED_AS = {
    "run": {"initial": "opening", "estimator": "route", "fingerprint": "witnesses"},
    "witnesses": {"rows": "units"},
    "evidence.chains": {"rows": "units"},
    "evidence.guided": {"rows": "units"},
    "evidence.draws": {"permutations": "chains"},
}
_TAGS = {f"bayeshap.{home}": tag for tag, home in HOMES.items()}


@cache
def class_of(tag: str) -> type:
    module, _, name = HOMES[tag].rpartition(".")
    kind: type = getattr(import_module(f"bayeshap.{module}"), name)
    return kind


def tag_of(kind: type) -> str | None:
    return _TAGS.get(f"{kind.__module__}.{kind.__qualname__}")
