"""The options of a call."""

from bayeshap._estimators.conjugate import Conjugate
from bayeshap._estimators.nuts.engine import NumPyro
from bayeshap._estimators.settings import Settings
from bayeshap._io.codec import Part
from bayeshap._models.model import Outputs
from bayeshap._run.record import Call
from bayeshap._stopping.importance import Importance
from bayeshap._stopping.rule import Both, Either
from bayeshap._stopping.sign import Sign
from bayeshap._stopping.topk import TopK
from bayeshap._stopping.width import LimitedByData, Width

PARTS = (
    Part(
        "settings",
        Settings,
        "budget until method engine sampler seed antithetic noisy rounds order",
    ),
    Part("call", Call, "settings version"),
    Part("outputs", Outputs, "wanted link names column source scale"),
    # Rules
    Part("rule.width", Width, "absolute relative level of"),
    Part("rule.sign", Sign, "features tolerance alpha of"),
    Part("rule.top_k", TopK, "k by ordered tolerance alpha of"),
    Part("rule.both", Both, "first second"),
    Part("rule.either", Either, "first second"),
    Part("rule.importance", Importance, "rule"),
    Part("rule.limited_by_data", LimitedByData, "share"),
    # Engines
    Part("engine.conjugate", Conjugate, "prior_mean prior_scale n0 s0 noise interactions"),
    Part(
        "engine.numpyro",
        NumPyro,
        "likelihood noise prior interactions draws warmup chains target_accept",
    ),
)
