"""The draws as ArviZ holds them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from semstan.results import quantities
from semstan.results.fitted import Fitted

SAMPLE_DIMS = ("chain", "draw")
# Each variable's own dimension, whose coordinates are parameters' names.
DIMENSIONS = {
    "loadings": "loading",
    "regressions": "regression",
    "covariances": "covariance",
    "intercepts": "intercept",
    "thresholds": "threshold",
    "variances": "variance",
    "moderations": "moderation",
    "shapes": "shape_of",
}


def inference_data(fit: Fitted) -> xr.DataTree:
    warmup = _groups(fit.warmup) if fit.warmup else {}
    return xr.DataTree.from_dict(_groups(fit) | {f"warmup_{name}": group for name, group in warmup.items()})


def _groups(fit: Fitted) -> dict[str, xr.Dataset]:
    posterior = fit.posterior
    chains, draws = posterior.values.shape[:2]
    coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(draws)}
    if fit.frames > 1:
        coords["frame"] = "chain", np.repeat(np.arange(fit.frames), chains // fit.frames)
    groups = {
        "prior" if posterior.prior_only else "posterior": _parameters(fit),
        "sample_stats": xr.Dataset({name: (SAMPLE_DIMS, stat) for name, stat in posterior.sample_stats.items()}),
    }
    if posterior.latents:
        groups["latents"] = _latents(fit)
    attributes = {"inference_library": "semstan", "sample_dims": list(SAMPLE_DIMS)}
    return {name: group.assign_coords(coords).assign_attrs(attributes) for name, group in groups.items()}


def _parameters(fit: Fitted) -> xr.Dataset:
    spec = fit.spec
    draws, rows = fit.reported(), quantities.visible_rows(spec)
    variables: dict[str, Any] = {}
    coords: dict[str, Any] = {}
    for name, dimension in DIMENSIONS.items():
        if places := [place for place, row in enumerate(rows) if row.free and quantities.kind(row) == name]:
            variables[name] = (*SAMPLE_DIMS, dimension), draws[..., places]
            coords[dimension] = [spec.row_name(rows[place]) for place in places]
    for place, definition in enumerate(spec.definitions, len(rows)):
        variables[_variable_name(definition.name, {*variables, *coords})] = SAMPLE_DIMS, draws[..., place]
    for name, own in fit.posterior.added.items():
        name = _variable_name(name, {*variables, *coords})
        axes = {f"{name}_dim_{axis}": np.arange(1, size + 1) for axis, size in enumerate(own.shape[2:])}
        variables[name], coords = ((*SAMPLE_DIMS, *axes), own), coords | axes
    return xr.Dataset(variables, coords)


def _latents(fit: Fitted) -> xr.Dataset:
    spec = fit.spec
    dataset = fit.datasets_or_blank[0]
    variables: dict[str, Any] = {}
    coords, dimensions = {}, ["row"]
    for level in spec.cluster_levels:
        dimensions.append(_variable_name(spec.level(level).name or "cluster", dimensions))
    for node, draws in fit.posterior.latents.items():
        unit, ids = dimensions[node.level - 1], dataset.unit_ids(node.level)
        name = _variable_name(quantities.node_name(spec, node), {*variables, *dimensions, "cluster"})
        variables[name], coords[unit] = ((*SAMPLE_DIMS, unit), draws), plain_ids(ids)
    return xr.Dataset(variables, coords)


def plain_ids(ids: Any) -> np.ndarray:
    """Ids as netCDF can hold them: numbers as they are, anything else as text."""
    values = pd.Index(ids).to_flat_index().to_numpy()
    return values if values.dtype.kind in "iuf" else np.array([str(value) for value in values], dtype=object)


def _variable_name(name: str, taken: Iterable[str]) -> str:
    """xarray reads a slash as a path, and a variable can't share a dimension's name."""
    return quantities.unused(name.replace("/", "∕"), {*taken, *SAMPLE_DIMS, "frame", "."})
