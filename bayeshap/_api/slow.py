"""The default budget for models of texts and images, which take far longer for each input."""

from __future__ import annotations

from dataclasses import replace

from bayeshap._estimators.settings import Settings

USUAL, EACH_PLAYER = 2048, 16


def for_slow_model(settings: Settings, n_players: int) -> Settings:
    """Half the usual default, where the user left all to us and the game is too large to finish."""
    chosen = settings.budget is not None or settings.until is not None or settings.noisy
    if chosen or settings.method != "bayes" or 2**n_players <= USUAL:
        return settings
    return replace(settings, budget=max(USUAL, EACH_PLAYER * n_players), until=settings.rule)
