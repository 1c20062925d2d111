"""The scales that a model's answers can be explained on."""

from __future__ import annotations

import numpy as np
from scipy.special import logit

from bayeshap._core.types import Floats

LINKS = (None, "identity", "logit", "log", "margin")
CLIP = 1e-12
CLIP_CAUTION = (
    f"The model returned values at or next to which the link is infinite: 0 for 'log', and 0 or 1 "
    f"for 'logit'. They were clipped to {CLIP:g} from there, which gives ±{-logit(CLIP):.1f}, and "
    f"the values depend on that clip. To avoid it, leave out the link, or use link='margin'."
)


def linked(values: Floats, link: str | None) -> tuple[Floats, bool]:
    """The values on the link's scale, and whether any was clipped. A margin comes as it is."""
    if link == "logit":
        outside = (values < -1e-6) | (values > 1 + 1e-6)
        if outside.any():
            raise ValueError(
                f"link='logit' needs probabilities, and the model returned {values[outside][0]:g}. "
                f"Pass predict_proba, or leave out the link."
            )
        return logit(np.clip(values, CLIP, 1 - CLIP)), bool(
            ((values < CLIP) | (values > 1 - CLIP)).any()
        )
    if link == "log":
        if (values < 0).any():
            raise ValueError(
                f"link='log' needs positive predictions, and the model returned "
                f"{values[values < 0][0]:g}. Leave out the link."
            )
        # Only 0 is moved: a likelihood may well lie far below the clip.
        return np.log(np.where(values == 0, CLIP, values)), bool((values == 0).any())
    return values, False
