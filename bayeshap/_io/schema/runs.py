"""What a run keeps beside its estimator's evaluations."""

from bayeshap._core.run import Evaluations, Fingerprint, Receipt
from bayeshap._io.part import Part

PARTS = (
    Part("evaluations", Evaluations, "packed values"),
    Part("fingerprint", Fingerprint, "rows coalitions values"),
    Part("receipt", Receipt, "query start values seal"),
)
