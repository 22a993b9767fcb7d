"""The options of `Model.sample`, checked."""

import os
import secrets
from dataclasses import dataclass
from numbers import Real
from typing import Any

from semstan.engines.choice import checked_backend
from semstan.errors import SemstanError, switch, whole
from semstan.inference.inits import Inits, checked_inits
from semstan.ir.table import Spec


@dataclass(frozen=True)
class Settings:
    """`inits` has an entry for each chain; it is empty if the user gave none."""

    chains: int = 4
    draws: int = 1000
    warmup: int | None = None
    thin: int = 1
    seed: int = 1
    inits: tuple[Inits, ...] = ()
    target_accept: float | None = None
    prior_only: bool = False
    progress: bool = False
    backend: str = "stanli"
    tuned: bool = True
    code: str | None = None  # an edited program
    starts: int | None = None  # of a mixture's search for modes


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
    code: Any = None,
    starts: Any = None,
) -> Settings:
    if target_accept is not None and not (isinstance(target_accept, Real) and 0 < float(target_accept) < 1):
        raise SemstanError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
    switch("prior_only", prior_only)
    switch("tuned", tuned)
    if not spec.holders or len(spec.holders) == len(spec.constraints):
        raise SemstanError("Every parameter of this model is fixed, so there is nothing to sample.")
    if prior_only and code is not None:
        raise SemstanError("code= is run as it stands. For its prior, delete its likelihood and drop prior_only=True.")
    if starts is not None and spec.classes == 1:
        raise SemstanError(
            "starts= is for a mixture's search for modes, and needs classes=. For starting values use inits=."
        )
    if starts is not None and (prior_only or not tuned):
        raise SemstanError(
            f"With {'prior_only=True' if prior_only else 'tuned=False'} there is no search, so drop starts=."
        )
    chains = whole("chains", chains, 1)
    return Settings(
        chains,
        whole("draws", draws, 1),
        None if warmup is None else whole("warmup", warmup, 0),
        whole("thin", thin, 1),
        secrets.randbits(31) if seed is None else whole("seed", seed, 0),
        checked_inits(spec, inits, chains),
        None if target_accept is None else float(target_accept),
        bool(prior_only),
        bool(progress),
        checked_backend(backend),
        bool(tuned),
        checked_code(code),
        None if starts is None else whole("starts", starts, 1),
    )


def checked_code(code: object) -> str | None:
    """The program itself, or what a file holds. Every Stan program has a brace, so text without one is a path."""
    if code is None:
        return None
    if isinstance(code, os.PathLike) or (isinstance(code, str) and code.strip() and not {"{", "\n"} & set(code)):
        from semstan.data.files.text import read_model

        code = read_model(code)
    if not isinstance(code, str) or "{" not in code:
        raise SemstanError(
            f"code takes a whole Stan program, such as a copy of model.stan_code, or its file, not {code!r:.80}."
        )
    # Word processors and web pages leave spaces that don't break, which Stan refuses.
    return str(code).removeprefix("\ufeff").replace("\r\n", "\n").replace("\xa0", " ")
