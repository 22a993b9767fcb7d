"""Convergence diagnostics: R-hat, effective sample sizes, divergences and E-BFMI, with advice where they fail."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from semstan.analysis.limits import limits
from semstan.arrays import Flags, Floats
from semstan.engines.interface import Run
from semstan.errors import abridged, counted
from semstan.inference.convergence import FEWEST_DRAWS, convergence
from semstan.inference.failed_chains import mirror_modes, mirrored, stuck_chains
from semstan.inference.mixture.numbering import UNLABELLED, is_labelled, switched_labels
from semstan.inference.posterior import Posterior
from semstan.ir.classes import exchangeable
from semstan.ir.table import Spec
from semstan.ir.text import formula_text
from semstan.options import Options

R_HAT_LIMIT = 1.01
ESS_FLOOR = 400
BFMI_FLOOR = 0.3
MOST_NAMED = 4
CAREFUL = 0.97  # an acceptance rate that target_accept=0.99 would hardly raise
FAR_APART, LONG_ENOUGH = 1.1, 500  # an R-hat that chains of this many draws will not outgrow


class Speed(NamedTuple):
    """What an untuned run cost, with its warmup and without compiling. The ESS is the least of any parameter."""

    seconds: float
    gradients: int
    ess_per_second: float
    ess_per_1000_gradients: float

    def __str__(self) -> str:
        cost = f"Sampling took {self.seconds:.2f} s and {self.gradients:,} gradient evaluations, warmup included."
        if np.isnan(self.ess_per_second):
            return cost
        rates = (np.format_float_positional(rate, 3, fractional=False, trim="-") for rate in self[2:])
        return "{} The least ESS is {} per second, and {} per 1,000 gradients.".format(cost, *rates)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """`table` has R-hat and ESS by parameter, and `chains` the sampler's own checks by chain.

    `problems` are reasons not to trust the estimates. `notes` are worth knowing, but leave them standing.
    `surplus` names a mixture's empty and split classes, which then are the problems.
    """

    table: pd.DataFrame
    chains: pd.DataFrame
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    speed: Speed | None = None
    surplus: tuple[str, ...] = ()

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def max_r_hat(self) -> float:
        return float(self.table["r_hat"].max())

    @property
    def min_ess(self) -> float:
        return float(self.table[["ess_bulk", "ess_tail"]].min().min())

    @property
    def divergences(self) -> int:
        return int(self.chains["divergences"].sum())

    @property
    def verdict(self) -> str:
        if self.surplus:
            return "\n  ".join(["Too many classes: do not rely on these estimates.", *self.problems])
        if self.problems:
            return "\n  ".join(["Not converged: do not rely on these estimates yet.", *self.problems])
        return (
            f"Converged: R-hat is at most {self.max_r_hat:.3f}, ESS at least "
            f"{self.min_ess:,.0f}, and no transition diverged."
        )

    def __repr__(self) -> str:
        speed = [str(self.speed)] if self.speed else []
        return "\n".join([self.verdict, *(f"Note: {note}" for note in self.notes), *speed])


def diagnose(spec: Spec, options: Options, posterior: Posterior, frames: int, table: pd.DataFrame) -> Diagnostics:
    """`table` has R-hat and ESS of the reported quantities, and `frames` counts the imputed data sets."""
    chains = _by_chain(posterior.sample_stats, posterior.values.shape[:2], frames)
    every = pd.concat([table, _hidden(spec, posterior.values, frames)])
    causes, notes = list[str](), list(posterior.notes)
    is_raw, is_mixture = not (posterior.tuned and options.orient), spec.classes > 1 and not posterior.prior_only
    r_hat = every["r_hat"].max()
    if (is_raw and not r_hat <= FAR_APART) or (is_mixture and r_hat > FAR_APART):
        causes += stuck_chains(spec, posterior, frames)
    if is_raw and not posterior.prior_only:
        causes += mirror_modes(spec, posterior.values)
        notes += mirrored(spec, posterior.values)
    if is_mixture and not is_labelled(posterior) and exchangeable(spec):
        causes += switched_labels(spec, posterior.values)
        notes.append(UNLABELLED)
    problems = (
        *causes,
        *posterior.problems,
        *_mixing_problems(posterior.values, frames, every, advise=not causes),
        *_sampler_problems(spec, options.form, posterior, chains),
    )
    if deep := int(chains["at_max_depth"].sum()):
        notes.append(f"{counted(deep, 'transition')} stopped at the greatest tree depth, which costs time only.")
    found = Diagnostics(table, chains, problems, tuple(notes))
    if posterior.gradients is None or posterior.sampling_seconds is None:
        return found
    seconds, gradients, ess = posterior.sampling_seconds, posterior.gradients, found.min_ess
    return replace(found, speed=Speed(seconds, gradients, ess / seconds, 1000 * ess / max(gradients, 1)))


def _hidden(spec: Spec, values: Floats, frames: int) -> pd.DataFrame:
    """R-hat and ESS of the hidden rows, each named after the variable that it models, or its smooth."""
    rows = {index: row for index, row in enumerate(spec.rows) if row.hidden and row.free and not row.moderation}
    figures = convergence(values[..., list(rows)], frames)
    names = [spec.row_name(row) if row.knot else f"the model for {row.lhs}" for row in rows.values()]
    return pd.DataFrame(figures._asdict(), index=names)


def _by_chain(stats: Mapping[str, Floats], shape: tuple[int, ...], frames: int) -> pd.DataFrame:
    energy = stats["energy"]
    with np.errstate(divide="ignore", invalid="ignore"):
        bfmi = np.square(np.diff(energy)).sum(axis=1) / np.square(energy - energy.mean(axis=1, keepdims=True)).sum(1)
    columns = {
        "frame": np.arange(shape[0]) // (shape[0] // frames),
        "divergences": stats["diverging"].sum(axis=1).astype(int),
        "at_max_depth": (stats["tree_depth"] >= Run.max_depth).sum(axis=1),
        "e_bfmi": bfmi,
    }
    return pd.DataFrame(columns).rename_axis("chain")


def _mixing_problems(values: Floats, frames: int, table: pd.DataFrame, advise: bool) -> Iterator[str]:
    draws = values.shape[1]
    if draws < FEWEST_DRAWS:
        yield f"With {counted(draws, 'draw')} a chain, convergence can't be judged. Raise draws=."
        return
    if table["r_hat"].isna().all():
        yield "No parameter moved from its starting value."
        return
    r_hat = table["r_hat"].sort_values(ascending=False).loc[lambda values: values > R_HAT_LIMIT]
    ess = table[["ess_bulk", "ess_tail"]].min(axis=1).sort_values().loc[lambda values: values < ESS_FLOOR]
    if len(r_hat):
        where = _in_frames(_frames_that_disagree(values, frames))
        yield f"The chains disagree{where} (R-hat above {R_HAT_LIMIT}) on {_listed(r_hat, '.3f')}."
    if len(ess):
        yield f"The effective sample size is below {ESS_FLOOR} for {_listed(ess, '.0f')}."
    if not advise:
        return
    if len(r_hat) and r_hat.iloc[0] > FAR_APART and draws >= LONG_ENOUGH:
        yield "Look at fit.plot_trace(): chains that stay apart need a simpler model or firmer priors, not more draws."
    elif len(r_hat) or len(ess):
        yield "More draws (draws=) may mend that."


def _frames_that_disagree(values: Floats, frames: int) -> Flags:
    if frames == 1:
        return np.zeros(1, dtype=bool)
    return np.array([(convergence(chains).r_hat > R_HAT_LIMIT).any() for chains in np.split(values, frames)])


def _sampler_problems(spec: Spec, form: str, posterior: Posterior, chains: pd.DataFrame) -> Iterator[str]:
    by_frame = chains.groupby("frame")
    if divergences := int(chains["divergences"].sum()):
        total = posterior.values[..., 0].size
        where = _in_frames(by_frame["divergences"].sum().to_numpy() > 0)
        acceptance = posterior.sample_stats.get("acceptance_rate", np.zeros(1)).mean()
        target = 0.999 if acceptance > CAREFUL else 0.99
        advice = f"Try target_accept={target}, or firmer priors on variances that are near zero."
        if unsolved := limits(spec).unsolved:
            advice = (
                f"A transition diverges when it reaches the edge of {formula_text(spec, unsolved[0])} > 0, "
                "which can't be solved for a parameter. Write that constraint as a bound on one, as in a > b^2."
            )
        count = f"{divergences:,} of {total:,} transitions"
        yield f"{count} diverged{where}, so part of the posterior may be missed. {advice}"
    if (low := chains["e_bfmi"] < BFMI_FLOOR).any():
        remedy = 'form="marginal"' if form == "conditional" else "firmer priors on the variances"
        yield (
            f"In {counted(int(low.sum()), 'chain')} E-BFMI is below {BFMI_FLOOR} ({chains['e_bfmi'].min():.2f}), "
            f"so the posterior's tails are poorly explored. Try {remedy}."
        )


def _in_frames(failed: Flags) -> str:
    if len(failed) == 1 or not failed.any():
        return ""
    numbers = ", ".join(str(frame + 1) for frame in np.flatnonzero(failed))
    return f" in imputed {'frames' if failed.sum() > 1 else 'frame'} {numbers}"


def _listed(figures: pd.Series, style: str) -> str:
    figures = figures[~figures.index.duplicated()]
    return abridged([f"{name} ({figure:{style}})" for name, figure in figures.items()], MOST_NAMED)
