"""From chi-squares to BRMSEA, BCFI and BTLI, and from residuals to SRMR."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError

FEWEST_DF = 0.25  # effective degrees of freedom; fewer are within Monte Carlo error of none


@dataclass(frozen=True, eq=False)
class Misfit:
    """A chi-square's draws, whose mean is about `df` if the model is right, and that of the independence model.

    Its excess over `df`, times `scaling`, is `n` times the population's maximum likelihood discrepancy.
    """

    chi_square: Floats
    df: float
    baseline_chi_square: float
    baseline_df: float
    effective_parameters: float
    n: float
    scaling: float = 1.0
    baseline_scaling: float = 1.0

    def indices(self, groups: int) -> dict[str, Floats]:
        excess = self.scaling * (self.chi_square - self.df)
        room = self.baseline_scaling * (self.baseline_chi_square - self.baseline_df)
        if room <= 0 or self.baseline_df <= 0:  # the baseline itself fits, so there is nothing to improve on
            room = np.nan
        return {
            "BRMSEA": np.sqrt(groups * excess.clip(0) / (self.df * self.n)),
            "BCFI": (1 - excess / room).clip(0, 1),
            "BTLI": 1 - excess / self.df * self.baseline_df / room,
        }

    def figures(self) -> dict[str, float]:
        return {name: float(np.mean(value)) for name, value in vars(self).items()}


@dataclass(frozen=True, eq=False)
class Assessment:
    """The chi-squares and the draws of SRMR, each by its level's name, or by "" if it is of the whole model."""

    misfits: dict[str, Misfit]
    srmr: dict[str, Floats]
    notes: tuple[str, ...] = ()


class SaturatedError(SemstanError):
    """The model can reproduce any sample's moments."""


def has_df(df: float, parameters: int, moments: int) -> bool:
    """With as many parameters as moments, only priors can give degrees of freedom."""
    return df >= (1 if parameters >= moments else FEWEST_DF)


def saturated_model(parameters: int, moments: int, what: str = "means and covariances") -> SemstanError:
    if parameters < moments:
        return SemstanError(
            "BRMSEA, BCFI and BTLI need degrees of freedom, and the draws spread too widely to leave any, though the "
            f"model has only {parameters} parameters for {moments} {what}. The chains may disagree: see "
            "fit.diagnostics. If they do not, use fit.ppp()."
        )
    return SaturatedError(
        f"BRMSEA, BCFI and BTLI need degrees of freedom, and this model has {parameters} parameters for "
        f"{moments} {what}: it can reproduce any. Use fit.ppp(), or compare it with a simpler model."
    )


def pooling_excess(each: Floats, together: Floats, df: float) -> Floats:
    """By how much imputed frames' chi-squares (frames × groups) exceed the pooled one, as imputation adds noise.

    The pooled one is that of the stacked frames over their number, less what their disagreement accounts for.
    """
    count = len(each)
    increase = (count + 1) / (count - 1) * max((each.mean(axis=0) - together).sum(), 0) / max(df, 1)
    return each - together / (1 + increase)


def standardized_residuals(observed: Floats, implied: Floats) -> Floats:
    """Each distinct variance's and covariance's residual over the sample's SDs, from 1 or draws × a matrix."""
    sd = np.sqrt(np.diag(observed[0]))
    return ((observed - implied) / np.outer(sd, sd))[:, *np.triu_indices(len(sd))]


def srmr(frames: Sequence[Floats], central: Floats | None = None) -> Floats:
    """The draws of one group's SRMR, from each imputed frame's residuals (draws × cells).

    As with the chi-square, what the draws' own spread adds is taken off. That centres them on the residuals' posterior
    mean, or on the `central` ones.
    """
    centre = np.mean([each.mean(axis=0) for each in frames], axis=0) if central is None else central
    squares = np.concatenate([np.square(each - each.mean(axis=0) + centre).mean(axis=1) for each in frames])
    return np.sqrt((squares - squares.mean() + np.square(centre).mean()).clip(0))
