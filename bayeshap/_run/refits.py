"""`refits=`: a deployed model, and beside it the ensemble of what it might have been."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeshap._core.answers import Reason
from bayeshap._core.checks import listing
from bayeshap._estimators.settings import Execution, Settings
from bayeshap._models.members import Members
from bayeshap._models.model import Model
from bayeshap._run.ensemble import SMALL_ERROR, ends_with_the_data
from bayeshap._run.loop import noting
from bayeshap._run.member import Member, Start
from bayeshap._run.policies import Endings, Plan, Policy, Pooling, pooling
from bayeshap._run.record import Record
from bayeshap._stopping.importance import Importance


def check_refits(model: Any, refits: Any) -> None:
    if refits is None:
        return
    if not isinstance(refits, Members):
        raise TypeError(
            f"refits must be an Ensemble, not {type(refits).__name__}. Make one with "
            f"bs.Ensemble.bootstrap(model, X, y), or from your own refits with bs.Ensemble(models)."
        )
    if isinstance(model, Members):
        raise TypeError(
            "refits= goes with the one model that was deployed, and this model is itself an "
            "Ensemble. Pass the deployed model, or leave out refits=."
        )


def refit_settings(settings: Settings, count: int) -> Settings:
    """For `count` refits of a model that is explained under `settings`.

    They serve only to measure a spread. So they stop once the estimator's error is small beside
    it, if the model's rule has not stopped them before. Each may spend the model's budget.
    """
    rule = replace(settings, budget=None).rule
    assert rule is not None
    if not isinstance(rule, Importance) and not ends_with_the_data(rule):
        rule |= SMALL_ERROR
    return replace(settings, until=rule, budget=settings.budget and settings.budget * count)


class WithRefits(Policy):
    """The model runs as it would alone. Its refits begin once its rows have values."""

    def __init__(self, own: Policy, refits: Pooling) -> None:
        (self._model,), self._own, self._refits = own.members, own, refits
        self.members = [self._model, *refits.members]
        self._checked = False

    @classmethod
    def of(
        cls,
        own: Policy,
        refits: Members,
        execution: Execution,
        earlier: tuple[Record, Sequence[Start], Endings] | None = None,
    ) -> WithRefits:
        """To go on with refits, `earlier` has their call, their starts and the rows' status."""
        record, model = own.members[0].record, own.members[0].model
        if earlier is None:
            settings = refit_settings(record.settings, len(refits))
            blank = {"shared": np.empty((0, 0)), "model_digest": "", "earlier": (), "refits": None}
            earlier = replace(record, settings=settings, **blank), (), ()  # type: ignore[arg-type]
        call, starts, endings = earlier
        ensemble = Model(refits, call.outputs, call.settings.noisy)
        ensemble.both_classes = model.both_classes
        policy = pooling(call, ensemble, execution, starts, endings, record.calls, True)
        return cls(own, policy)

    def due(self, stop: int) -> Sequence[Member]:
        return self.members if self._has_values(stop) else [self._model]

    def plan(self, stop: int) -> Plan:
        own = self._own.plan(stop)
        if not self._has_values(stop):
            return own
        theirs, first = self._refits.plan(stop), self._refits.members[0]
        # Refits with nothing left to do are never called, so other ones would pass for them.
        if not (theirs or self._checked or any(each.worked for each in self._refits.members)):
            self._checked = True
            with noting(first.name):
                first.check_model()
        return own | theirs

    def record(self, cut: Reason) -> Record:
        record = self._own.record(cut)
        return replace(record, refits=self._refits.record(cut, like=record))

    def admit(self, member: Member) -> None:
        own, theirs = self._model.record.outputs.names, member.record.outputs.names
        classes = self._model.model.classes, member.model.classes
        if own == theirs and all(classes) and len(set(map(len, filter(None, classes)))) == 1:
            own, theirs = (tuple(map(str, each or ())) for each in classes)
        if own != theirs:
            raise ValueError(
                f"The model has the outputs {listing(own)}, and {member.name} has "
                f"{listing(theirs)}. Refits must give the model's outputs, in the same order."
            )

    def _has_values(self, stop: int) -> bool:
        """Whether each of the model's first `stop` rows has an estimate, or can get none."""
        model = self._model
        runs = zip(model.runs[:stop], model.endings, strict=False)
        return model.reached == stop and all(run.fit or ending for run, ending in runs)
