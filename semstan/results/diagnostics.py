"""The sampler's diagnostics, together with the problems that only the estimates show."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from semstan.analysis.priors.classes import can_collapse
from semstan.arrays import Floats
from semstan.inference.diagnostics import FAR_APART, Diagnostics, diagnose
from semstan.inference.mixture.numbering import is_labelled
from semstan.inference.mixture.relabelling import class_orders, reordered
from semstan.inference.mixture.surplus import surplus_classes
from semstan.inference.posterior import Change
from semstan.ir.equations import equations
from semstan.ir.table import Node, Spec
from semstan.numerics.boundary import margins
from semstan.results import quantities
from semstan.results.edits import has_changed
from semstan.results.fitted import Fitted
from semstan.results.flat_priors import improper_far_out, improper_posterior, unsettled
from semstan.results.markers import weak_markers

NEARLY_SINGULAR = 0.1  # the share of a residual's variance that the others leave unexplained
AT_THE_BOUND = 1.25  # that share's mean over its SD
AT_THE_FLOOR = 1.25  # a class's median variance over its lower bound

FEWER_CLASSES = "More draws won't change that. Try classes={}, and compare the numbers with semstan.compare_classes."


def diagnostics(fit: Fitted) -> Diagnostics:
    fit = fit.with_added
    spec, posterior = fit.spec, fit.posterior
    table = pd.DataFrame(fit.convergence()._asdict(), index=pd.Index(quantities.names(spec), name="parameter"))
    found = diagnose(spec, fit.options, posterior, fit.frames, table.iloc[quantities.estimated(spec)])
    failed = not posterior.tuned and found.max_r_hat > FAR_APART  # such chains' estimates say nothing about the model
    # A singular block is the cause of any poor mixing, and no setting of the sampler mends it.
    singular = () if posterior.prior_only or failed else tuple(_singular_blocks(spec, posterior.values))
    problems = (singular or found.problems) if posterior.tuned else (*found.problems, *singular)
    notes = *_undefined(fit), *_collapsed(fit), *found.notes
    if not has_changed(posterior, Change.PRIORS):
        improper = tuple(improper_posterior(fit)) or tuple(unsettled(fit, table["r_hat"]))
        problems, notes = (*improper, *problems), (*improper_far_out(fit), *notes)
    markers = () if failed or has_changed(posterior, Change.LIKELIHOOD) else weak_markers(fit)
    surplus = _surplus(fit)
    problems = (*surplus, FEWER_CLASSES.format(spec.classes - 1)) if surplus else problems
    return replace(found, problems=problems, notes=(*markers, *notes), surplus=surplus)


def _surplus(fit: Fitted) -> tuple[str, ...]:
    """Like a singular block, an empty or split class is the cause of any poor mixing."""
    spec, posterior, values = fit.spec, fit.posterior, fit.posterior.values
    if spec.classes == 1 or posterior.prior_only or has_changed(posterior, Change.LIKELIHOOD):
        return ()
    if not is_labelled(posterior):
        values = reordered(spec, values, class_orders(spec, values, values[0, -1]))
    return tuple(surplus_classes(spec, values, fit.datasets[0]))


def _collapsed(fit: Fitted) -> Iterator[str]:
    spec = fit.spec
    for number, (index, *_) in spec.holders.items() if spec.classes > 1 and not fit.posterior.prior_only else ():
        row = spec.row_of(number)
        is_low = row.lower > 0 and np.median(fit.posterior.values[..., index]) < AT_THE_FLOOR * row.lower
        if is_low and can_collapse(spec, row, fit.datasets[0]):
            yield (
                f"{spec.row_name(row)} is at its lower bound of {row.lower:g}, so that class may be no more than a "
                "value that many rows share. An ordinal, censored or hurdle outcome may describe such data better."
            )


def _undefined(fit: Fitted) -> Iterator[str]:
    for definition, draws in zip(fit.spec.definitions, fit.definitions().values(), strict=True):
        if share := 1 - np.isfinite(draws).mean():
            yield f"{definition.name} := {definition.text} is undefined in {share:.1%} of the draws."


def _singular_blocks(spec: Spec, values: Floats) -> Iterator[str]:
    """Partly free covariance blocks at the edge of positive definiteness. That biases the other parameters unseen."""
    for margin in margins(spec, values):
        if np.median(margin.unexplained) < NEARLY_SINGULAR and margin.distance < AT_THE_BOUND:
            yield _advice(spec, margin.block, margin.group)


def _advice(spec: Spec, block: tuple[Node, ...], group: int) -> str:
    system = equations(spec, group)
    most = max(len(system[node].covariances) for node in block)
    where = spec.where(group)
    predictors = {parent for equation in system.values() for parent in equation.parents}
    correlates = [
        node.name
        for node in block
        if not spec.is_latent(node) and node not in predictors and not system[node].terms
        if 2 * len(system[node].covariances) >= most > 1
    ]
    found = (
        f"The data call for larger covariances among {', '.join(node.name for node in block)}{where} than are possible "
        "while the other pairs are 0, which distorts other estimates. "
    )
    if not correlates:
        return found + "Free more of those pairs, or add the factor or path that they have in common."
    names, listed = ", ".join(correlates), ", ".join(f'"{name}"' for name in correlates)
    return found + (
        f"To use {names} only for the missing values, delete those ~~ lines and pass auxiliary=[{listed}]. "
        "Otherwise write the covariances with the factors instead of their indicators."
    )
