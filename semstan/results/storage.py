"""A fit as one netCDF file: ArviZ's groups, and a group `semstan` with all that it takes to rebuild the fit.

The parameter table, the priors and the program are stored as they were fitted, never derived again, so a file means
the same whatever a later release would make of its model text.
"""

import json
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import pandas as pd
import xarray as xr

from semstan.errors import SemstanError
from semstan.ir.table import Node
from semstan.model import Model
from semstan.results.encoding import Codec
from semstan.results.files import PathLike, replacing, resolved
from semstan.results.fit import Fit
from semstan.results.inference_data import inference_data

FORMAT = 1
GROUP = "semstan"


def save(fit: Fit, path: PathLike) -> None:
    model, codec = fit.model, Codec()
    tree = inference_data(fit)  # afresh, since the user may have added to fit.idata
    latents = tree["latents"].data_vars if fit.posterior.latents else ()
    parts = {
        "text": model.text,
        "options": model.options,
        "spec": model.spec,
        "datasets": model.datasets,
        "stan_code": model.stan_code,
        "priors": model.priors.astype(object).where(model.priors.notna(), None).to_dict("list"),
        "posterior": replace(fit.posterior, latents={}),
        "latents": dict(zip(latents, fit.posterior.latents, strict=True)),
        "versions": fit.versions,
    }
    contents = json.dumps({name: codec.encode(part) for name, part in parts.items()}, separators=(",", ":"))
    arrays = {name: ([f"{name}_{axis}" for axis in range(a.ndim)], a) for name, a in codec.arrays.items()}
    tree[GROUP] = xr.Dataset(arrays, attrs={"contents": contents})
    tree.attrs = {"semstan_format": FORMAT, "semstan_version": version("semstan")}
    with replacing(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf")


def load(path: PathLike) -> Fit:
    """Read a file that `Fit.save` wrote. Nothing is sampled, and nothing in the file is run."""
    file = resolved(path)
    if not file.is_file():
        raise SemstanError(f"There is no file {path}.")
    try:
        with xr.open_datatree(file, engine="h5netcdf", phony_dims="access") as tree:
            _check_format(tree.attrs, path)
            return _rebuilt(tree)
    except SemstanError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SemstanError(f"{path} is not a fit saved by semstan, or it is damaged.") from error


def _check_format(attributes: dict[Any, Any], path: PathLike) -> None:
    if "semstan_format" not in attributes:
        raise SemstanError(f"{path} is a netCDF file, but not one that fit.save() wrote. ArviZ or xarray may read it.")
    if attributes["semstan_format"] > FORMAT:
        raise SemstanError(
            f"{path} was saved in format {attributes['semstan_format']} by semstan {attributes['semstan_version']}, "
            f"and this release reads up to format {FORMAT}. Upgrade semstan."
        )


def _rebuilt(tree: xr.DataTree) -> Fit:
    codec = Codec({str(name): array.to_numpy() for name, array in tree[GROUP].data_vars.items()})
    parts = {name: codec.decode(part) for name, part in json.loads(tree[GROUP].attrs["contents"]).items()}
    model = Model.restore(
        parts["text"],
        parts["options"],
        parts["spec"],
        parts["datasets"],
        stan_code=parts["stan_code"],
        priors=pd.DataFrame({name: list(column) for name, column in parts["priors"].items()}),
    )
    latents = {Node(*node): tree["latents"][name].to_numpy() for name, node in parts["latents"].items()}
    fit = Fit(model, replace(parts["posterior"], latents=latents))
    fit.versions = parts["versions"]
    return fit
