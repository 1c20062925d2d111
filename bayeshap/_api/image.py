"""Explain a prediction on an image."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from bayeshap._api.targets import choose_output
from bayeshap._estimators.engine import Engine
from bayeshap._estimators.settings import Execution, Settings, for_slow_model
from bayeshap._games.image import image_problem
from bayeshap._models.model import Model, Outputs
from bayeshap._result.explanation import Explanation, solved
from bayeshap._stopping.rule import Rule


def explain_image(
    model: Any,
    image: Any,
    *,
    grid: int | tuple[int, int] | None = None,
    segments: Any = None,
    fill: Any = "mean",
    output: str | int | Sequence[str | int] | None = None,
    target: Any = None,
    link: str | None = None,
    order: int = 1,
    budget: int | None = None,
    until: Rule | None = None,
    method: str = "bayes",
    engine: Engine | None = None,
    sampler: str = "active",
    antithetic: bool = True,
    noisy: bool = False,
    seed: int = 0,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    seconds: float | None = None,
    rounds: int | None = None,
) -> Explanation:
    """Shapley values of the segments of an image, with credible intervals.

    The options from `output` on are those of `explain`. By default the model gets as many
    pixels in a call as 32 colour images of 224 by 224 have, and at most 512 images. The default
    budget is 2,048 images, or 16 for each segment if that is more.

    Parameters
    ----------
    model : callable or estimator
        From m images, with the shape and dtype of `image`, to scores, (m,) or (m, outputs). It
        gets a tensor if `image` is one or the model is a torch module, and else a numpy array.
    image : array
        (height, width), (height, width, channels) or (channels, height, width). Where the shape
        leaves the channels' axis in doubt, that of `segments` settles it.
    grid : int or (int, int), optional
        The rows and columns of a grid of segments, named "r0c0", "r0c1", ... Default: 6 by 6.
    segments : array, optional
        In place of a grid, a label for each pixel, (height, width): whole numbers, such as
        superpixels, or names. Values come in the order of the sorted labels.
    fill : {"mean", "blur"}, number, colour or array
        What a removed segment shows: the image's mean colour, the image under a Gaussian blur
        whose deviation is half a segment's side, a constant, or another image of the same shape.
    rounds : int, optional
        The most round trips to the model, as for `explain_game`.

    Returns
    -------
    Explanation
        With `values` of shape (segments,) or (segments, outputs), and the image as `data`.
        `plot.image()` shows the values in place.

    Examples
    --------
    >>> import numpy as np
    >>> import bayeshap as bs
    >>> brightness = lambda images: images.sum(axis=(1, 2))
    >>> bs.explain_image(brightness, np.eye(8), grid=2, fill=0).values.reshape(2, 2).round(3)
    array([[4., 0.],
           [0., 4.]])
    """
    settings = Settings(
        budget, until, method, engine, sampler, seed, antithetic, noisy, rounds=rounds, order=order
    )
    execution = Execution(batch_size, n_jobs, progress, checkpoint, seconds=seconds)
    asked = Model(model, Outputs(output, link), noisy)
    problem = image_problem(image, grid, segments, fill)
    settings = choose_output(problem, asked, target, settings)
    settings = for_slow_model(settings, len(problem.players))
    return solved(problem, asked, settings, execution)
