"""Let ArviZ draw on axes of our own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from matplotlib.axes import Axes


def collection(data: xr.Dataset, axes: Sequence[Axes], along: xr.DataArray, **aes: Any) -> Any:
    """A PlotCollection with one of `axes` for each entry of the coordinate `along`."""
    targets = np.empty(len(axes), object)
    targets[:] = axes
    layout = xr.Dataset(
        {"figure": np.array(axes[0].figure, object), "plot": (along.dims, targets)},
        coords={along.dims[0]: along.values},
    )
    return arviz_plots.PlotCollection(data, xr.DataTree(layout), backend="matplotlib", **aes)
