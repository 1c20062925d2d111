"""From the fields of format 1 to today's."""

from __future__ import annotations

from typing import Any

from bayeshap._estimators.choose import ESTIMATORS
from bayeshap._estimators.coalitions.models import WarmStart
from bayeshap._estimators.permutations.state import Sampled

Fields = dict[str, Any]


def posterior(fields: Fields) -> Fields:
    memo = fields.pop("memo")
    if "tunings" in memo:
        memo["hyperparameters"], memo["fitted_at"] = memo.pop("tunings"), memo.pop("tuned_at")
        return fields | {"state": WarmStart(**memo | {"pairs": int(memo["pairs"][0])})}
    if "seen" in memo:
        return fields | {"state": Sampled(float(memo["seen"][0]), memo.get("hardness"))}
    return fields


def run(fields: Fields) -> Fields:
    if fields["evidence"] is None:
        return fields
    outlook = ESTIMATORS[fields["route"]].outlook(fields["evidence"], fields["fit"])
    return fields | {"outlook": outlook}
