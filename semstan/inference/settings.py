"""The options of `Model.sample`, checked."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any

from semstan.engines.choice import checked_backend
from semstan.errors import SemstanError, whole
from semstan.ir.ranges import sampled_range
from semstan.ir.table import Spec
from semstan.language.names import Names


@dataclass(frozen=True)
class Settings:
    """`inits` has, for each chain, values by parameter number; it is empty if the user gave none."""

    chains: int = 4
    draws: int = 1000
    warmup: int | None = None
    thin: int = 1
    seed: int = 1
    inits: tuple[Mapping[int, float], ...] = ()
    target_accept: float | None = None
    prior_only: bool = False
    progress: bool = False
    backend: str = "stanli"
    tuned: bool = True


def checked_settings(
    spec: Spec,
    chains: Any,
    draws: Any,
    warmup: Any,
    thin: Any,
    seed: Any,
    inits: Any,
    target_accept: Any,
    prior_only: Any,
    progress: Any,
    backend: Any,
    tuned: Any = True,
) -> Settings:
    if target_accept is not None and not (isinstance(target_accept, Real) and 0 < float(target_accept) < 1):
        raise SemstanError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
    for name, switch in (("prior_only", prior_only), ("tuned", tuned)):
        if switch not in (True, False):
            raise SemstanError(f"{name} must be True or False, not {switch!r}.")
    if not spec.holders or len(spec.holders) == len(spec.constraints):
        raise SemstanError("Every parameter of this model is fixed, so there is nothing to sample.")
    chains = whole("chains", chains, 1)
    return Settings(
        chains,
        whole("draws", draws, 1),
        None if warmup is None else whole("warmup", warmup, 0),
        whole("thin", thin, 1),
        secrets.randbits(31) if seed is None else whole("seed", seed, 0),
        _inits(spec, inits, chains),
        None if target_accept is None else float(target_accept),
        bool(prior_only),
        bool(progress),
        checked_backend(backend),
        bool(tuned),
    )


def _inits(spec: Spec, inits: Any, chains: int) -> tuple[dict[int, float], ...]:
    if inits is None:
        return ()
    each = [inits] * chains if isinstance(inits, Mapping) else inits
    if not isinstance(each, Sequence) or not all(isinstance(one, Mapping) for one in each):
        raise SemstanError(
            'inits must map parameters to values, as in {"f =~ x2": 0.8}, or be a list of such mappings.'
        )
    if len(each) != chains:
        raise SemstanError(f"inits has {len(each)} mappings for {chains} chains.")
    return tuple({p: value for name, value in one.items() for p in _parameters(spec, name, value)} for one in each)


def _parameters(spec: Spec, name: str, value: Any) -> list[int]:
    if not isinstance(value, Real) or not isfinite(value):
        raise SemstanError(f"The start of {name} must be a number, not {value!r}.")
    derived = {constraint.parameter for constraint in spec.constraints}
    rows = [spec.rows[index] for index in Names(spec).select(name)]
    rows = [row for row in rows if row.free and row.parameter not in derived]
    if not rows:
        raise SemstanError(f"{name} is fixed or set by a constraint, so it takes no start.")
    for row in rows:
        low, high = sampled_range(spec, row, as_covariance=row.is_covariance)
        low, high = (low**2, high**2) if row.is_variance else (low, high)
        if not low < float(value) < high:
            raise SemstanError(f"The start of {name} must lie between {low:g} and {high:g}, not at {value:g}.")
    return [row.parameter for row in rows if row.parameter is not None]
