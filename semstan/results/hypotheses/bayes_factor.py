"""The Bayes factor of a hypothesis within one fit. Under it, the priors are the model's, given that it holds."""

import re

import pandas as pd

from semstan.analysis.priors.stated import improper_parameters
from semstan.errors import SemstanError, abridged
from semstan.ir.moderation import centred_rows
from semstan.ir.table import Spec
from semstan.ir.text import parameter_name, string_text
from semstan.ir.turning import turning_rows, unrotated
from semstan.results.checks.draws import generator
from semstan.results.fitted import Fitted
from semstan.results.hypotheses import prior_mass as priors
from semstan.results.hypotheses.equalities import Equalities
from semstan.results.hypotheses.inequalities import Inequalities
from semstan.results.hypotheses.joint import Joint, require_supported
from semstan.results.hypotheses.marginal_likelihood import cautions
from semstan.results.hypotheses.statements import Hypothesis, read
from semstan.results.hypotheses.tested_priors import WIDTHS
from semstan.results.hypotheses.wording import BayesFactor

WHAT = "a Bayes factor"
DEFAULT = re.compile(r"(^|; )default\b")  # in a note of `model.priors`


def bayes_factor(
    fit: Fitted, text: str, listing: pd.DataFrame, draws: int | None, seed: int | None, converged: bool
) -> BayesFactor:
    """`listing` is `model.priors`, which tells the defaults."""
    require_supported(fit, WHAT)
    hypothesis = tested(fit.spec, text, listing)
    joint = Joint(fit, WHAT, hypothesis.equated, hypothesis.is_changed_by)
    count, test = joint.affordable(draws), (joint, hypothesis, generator(fit, seed))
    ratios = tuple(Equalities(*test).ratios(count) if hypothesis.solved else Inequalities(*test).ratios())
    notes = cautions(max((one.error for one in ratios if one.width == 1 and not one.bound), default=0), 0, converged)
    if len({one.width for one in ratios}) < len(WIDTHS):
        notes.append("Widths that are not shown don't exist for this prior, or need a fit of their own.")
    return BayesFactor(text, ratios, tuple(notes))


def tested(spec: Spec, text: str, listing: pd.DataFrame) -> Hypothesis:
    """The hypothesis, if all that it tests has a proper prior of the user's."""
    turning = {spec.rows[index].parameter for index in turning_rows(spec)}
    for number in read(spec, text).parameters:
        if number in turning or spec.row_of(number).shrunk:
            reason = "is rotated, and has no prior of its own" if number in turning else "has a shrinkage prior"
            raise SemstanError(
                f"{parameter_name(spec, number)} {reason}, so it has no Bayes factor. Write it into a confirmatory "
                "model, with a label and a prior."
            )
    spec = unrotated(spec)
    hypothesis, defaults = read(spec, text), default_parameters(spec, listing)
    rows = {number: spec.row_of(number) for number in hypothesis.parameters}
    if unstated := [number for number, row in rows.items() if number in defaults or not row.prior or row.prior.on]:
        names = [parameter_name(spec, number) for number in unstated]
        examples = (_example(spec, number) for number in unstated)
        pairs = ", ".join(f"{string_text(name)}: {string_text(one)}" for name, one in zip(names, examples, strict=True))
        raise SemstanError(
            f"A Bayes factor needs your own prior for {abridged(names, 6)}: the default is wide on purpose, and would "
            "favour a null by an arbitrary amount. Say what sizes you expected, in the data's units, and fit again, as "
            f"with priors={{{pairs}}}."
        )
    for number in (number for number in rows if spec.holders[number][0] in centred_rows(spec)):
        raise SemstanError(
            f"The prior of {parameter_name(spec, number)} is on its value at the moderators' means, and not at 0. "
            "Test its :~ coefficients instead, or centre the moderators and compare two fits."
        )
    if flat := sorted(priors.linked_to(spec, rows).intersection(improper_parameters(spec))):
        raise SemstanError(
            f"The flat prior of {abridged([parameter_name(spec, number) for number in flat], 6)} is improper, so "
            f'{text} has no Bayes factor. Give a proper one, such as "normal(0, 0.5)".'
        )
    return hypothesis


def default_parameters(spec: Spec, listing: pd.DataFrame) -> set[int]:
    notes = dict(zip(listing["parameter"], listing["note"].fillna(""), strict=True))
    return {n for n in spec.holders if DEFAULT.search(notes.get(spec.row_name(spec.row_of(n)), ""))}


def _example(spec: Spec, number: int) -> str:
    """A prior on a tenth of the default's scale, which for a regression is a standardized effect of 0.5."""
    row = spec.row_of(number)
    if row.is_covariance:
        return "beta(3, 3)"
    if row.prior is None or row.prior.family != "normal":
        return str(row.prior or "normal(0, 1)")
    mean, sd = row.prior.arguments
    sd /= 10 if row.op in ("~", "~1") else 3
    return f"normal({mean:g}, {float(f'{sd:.1g}'):g}){'[sd]' if row.is_variance else ''}"
