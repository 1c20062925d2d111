"""Test whether a model uses a sensitive feature, find its proxies, and repair the model."""

from bayeshap.fairness._audit import audit
from bayeshap.fairness._findings import Audit
from bayeshap.fairness._repair import repair
from bayeshap.fairness._repaired import Repaired

__all__ = ["Audit", "Repaired", "audit", "repair"]
