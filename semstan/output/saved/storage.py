"""A fit as one netCDF file: ArviZ's groups, and a group `semstan` with all that it takes to rebuild the fit.

The parameter table, the priors and the program are stored as they were fitted, never derived again, so a file means
the same whatever a later release would make of its model text. The root holds the format and each group's checksum.
"""

import io
import json
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version

import pandas as pd
import xarray as xr

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.table import Node
from semstan.language.echo import equations_of
from semstan.output.files import PathLike, replacing, resolved
from semstan.output.saved import migration, netcdf
from semstan.output.saved.encoding import Encoding
from semstan.output.saved.netcdf import ROOT, Group
from semstan.output.saved.schema import FORMAT, SavedFit
from semstan.output.summary import Provenance
from semstan.results.fitted import Fitted
from semstan.results.inference_data import inference_data

GROUP = "semstan"


def save(fit: Fitted, provenance: Provenance, path: PathLike) -> None:
    encoding = Encoding({})
    tree = inference_data(fit)  # afresh, since the user may have added to fit.idata
    latents = map(str, tree["latents"].data_vars) if fit.posterior.latents else ()
    added = [*map(str, tree["posterior"].data_vars)][-len(fit.posterior.added) :] if fit.posterior.added else ()
    saved = SavedFit(
        text=provenance.text,
        options=fit.options,
        spec=fit.spec,
        datasets=fit.datasets,
        stan_code=provenance.stan_code,
        priors=provenance.priors.astype(object).where(provenance.priors.notna(), None).to_dict("list"),
        posterior=fit.posterior,
        latents=dict(zip(latents, fit.posterior.latents, strict=True)),
        versions=provenance.versions,
        added=dict(zip(added, fit.posterior.added, strict=True)),
    )
    contents = json.dumps(encoding.write(saved, SavedFit), separators=(",", ":"))
    variables = {name: ([f"{name}_{axis}" for axis in range(a.ndim)], a) for name, a in encoding.arrays.items()}
    tree[GROUP] = xr.Dataset(variables, attrs={"contents": contents})
    checksums = {name: Group.of(group.to_dataset()).checksum() for name, group in tree.children.items()}
    tree.attrs = {
        "semstan_format": FORMAT,
        "semstan_version": version("semstan"),
        "semstan_checksums": json.dumps(checksums),
    }
    content = io.BytesIO()  # so that the file is unfinished only for a moment
    tree.to_netcdf(content, engine="h5netcdf")
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())


def read(path: PathLike) -> tuple[Fitted, Provenance]:
    file = resolved(path)
    if not file.is_file():
        raise SemstanError(f"There is no file {path}.")
    try:
        groups = netcdf.read(file)
        return _rebuilt(_contents(groups, path), groups)
    except (SemstanError, ImportError):
        raise
    except OSError as error:
        raise SemstanError(f"Can't read {path}: {error.strerror or error}.") from error
    except Exception as error:  # damage can show as any error
        raise SemstanError(f"{path} is not a fit saved by semstan, or it is damaged.") from error


def _contents(groups: Mapping[str, Group], path: PathLike) -> SavedFit:
    root = groups[ROOT].attributes
    if "semstan_format" not in root:
        raise SemstanError(f"{path} is a netCDF file, but not one that fit.save() wrote. ArviZ or xarray may read it.")
    if (number := root["semstan_format"]) > FORMAT:
        raise SemstanError(
            f"{path} was saved in format {number} by semstan {root['semstan_version']}, "
            f"and this release reads up to format {FORMAT}. Upgrade semstan."
        )
    if number == 1:
        return _migrated(groups, path)
    _verify(groups, path)
    return Encoding(groups[GROUP].arrays).read(json.loads(groups[GROUP].attributes["contents"]), SavedFit)


def _migrated(groups: Mapping[str, Group], path: PathLike) -> SavedFit:
    stored = migration.from_format_1(json.loads(groups[GROUP].attributes["contents"]))
    if not migration.is_consistent(stored, groups[GROUP], groups):
        raise SemstanError(f"{path} is damaged, or was changed after it was saved: its parts disagree.")
    saved: SavedFit = Encoding(groups[GROUP].arrays).read(stored, SavedFit)
    try:
        equations = equations_of(saved.spec, saved.text, saved.options)
    except SemstanError:  # the table decides the fit, so a text that is refused today is shown as it was written
        equations = tuple(saved.text.splitlines())
    return replace(saved, spec=replace(saved.spec, equations=equations))


def _verify(groups: Mapping[str, Group], path: PathLike) -> None:
    """Groups that were added since, such as a log-likelihood for ArviZ, have no checksum and are not used."""
    checksums = json.loads(groups[ROOT].attributes["semstan_checksums"])
    for name in dict.fromkeys([GROUP, *checksums]):
        if name not in groups or groups[name].checksum() != checksums.get(name):
            raise SemstanError(
                f"{path} is damaged, or was changed after it was saved: its group {name} does not match its checksum."
            )


def _rebuilt(saved: SavedFit, groups: Mapping[str, Group]) -> tuple[Fitted, Provenance]:
    priors = pd.DataFrame({name: list(column) for name, column in saved.priors.items()})

    def latents(group: str) -> dict[Node, Floats]:
        return {node: groups[group].arrays[name] for name, node in saved.latents.items()}

    def added(group: str) -> dict[str, Floats]:
        return {name: groups[group].arrays[stored] for stored, name in saved.added.items()}

    warmup = saved.posterior.warmup_draws
    warmup = warmup and warmup._replace(latents=latents("warmup_latents"), added=added("warmup_posterior"))
    posterior = replace(saved.posterior, latents=latents("latents"), added=added("posterior"), warmup_draws=warmup)
    fit = Fitted(saved.spec, saved.options, saved.datasets, posterior)
    return fit, Provenance(saved.text, saved.stan_code, priors, saved.versions)
