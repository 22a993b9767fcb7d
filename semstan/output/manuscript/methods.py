"""A paragraph for a paper's methods section. Each sentence is made from the fit, and left out where it is not known."""

from collections.abc import Iterator, Mapping
from html import escape
from math import ceil, floor, isfinite
from textwrap import fill

import pandas as pd

from semstan.errors import counted
from semstan.inference.diagnostics import ESS_FLOOR, R_HAT_LIMIT, Diagnostics
from semstan.inference.posterior import Change, Integration
from semstan.inference.sampling import UNEDITED
from semstan.inference.widening import WIDENED
from semstan.output.manuscript.methods_data import data_sentences
from semstan.output.manuscript.methods_model import model_sentences
from semstan.output.manuscript.methods_priors import prior_sentences
from semstan.output.manuscript.style import Subject
from semstan.output.manuscript.text import literal, plain, sentences, series
from semstan.results.edits import has_changed
from semstan.results.fitted import Fitted

TO_THE_ANALYST = WIDENED.rpartition(". ")[2]  # points to a table that a paper lacks
EDITS: dict[str, str] = {
    Change.QUANTITIES: "The generated Stan program was edited in a way that leaves this model's posterior unchanged.",
    Change.PRIORS: "The generated Stan program was edited to change its priors, which are those in its code.",
    Change.LIKELIHOOD: (
        "The Stan program generated for that model was edited, and may have another likelihood and other priors, so "
        "its code defines the model that was fitted."
    ),
}


class Methods(str):
    """One line of text, to be pasted. At a prompt and in a notebook it shows as a paragraph."""

    def __repr__(self) -> str:
        return fill(self, 100)

    def _repr_html_(self) -> str:
        return f'<p class="tex2jax_ignore mathjax_ignore">{escape(str(self))}</p>'


def methods(subject: Subject, priors: pd.DataFrame, versions: Mapping[str, str]) -> Methods:
    fit, style = subject.fit, subject.style
    parts = [
        *model_sentences(fit, style),
        *data_sentences(fit, style),
        EDITS.get(fit.posterior.edited, ""),
        *([] if has_changed(fit.posterior, Change.PRIORS) else prior_sentences(fit, style, priors)),
        *_likelihood(fit),
        _sampler(fit, versions),
        *(literal(note.removesuffix(TO_THE_ANALYST)) for note in fit.posterior.notes if note != UNEDITED),
        *_convergence(fit, subject.diagnostics),
        f"We report {subject.distribution} medians with {style.percent}equal-tailed credible intervals.",
    ]
    return Methods(plain(sentences(parts)))


def _likelihood(fit: Fitted) -> Iterator[str]:
    posterior, ways = fit.posterior, fit.posterior.integration
    if posterior.prior_only or has_changed(posterior, Change.LIKELIHOOD):
        return
    if ways is None:
        if any(level.latents for level in fit.spec.levels) or fit.spec.multilevel:
            yield "[This fit does not record whether its likelihood was approximated; fit it again to have that said.]"
        return
    # Only a tuned run holds its approximations against something better, and acts on that.
    checked = posterior.tuned and not posterior.edited and not posterior.problems and posterior.thin is not None
    if Integration.PROPAGATION in ways:
        check = ", and the error of that approximation was checked over the posterior" if checked else ""
        yield f"The likelihood of the discrete outcomes was approximated by expectation propagation{check}."
    manners = {Integration.EXACT: "analytically", Integration.QUADRATURE: "by numerical quadrature"}
    used = [words for way, words in manners.items() if way in ways]
    subject = "Latent variables and cluster effects" if fit.spec.multilevel else "Latent variables"
    if not any(level.latents for level in fit.spec.levels):
        subject = "Cluster effects" if fit.spec.multilevel else "Unobserved values"
    if Integration.SAMPLED in ways:
        rest = (
            f"{subject} were integrated out {series(used)} where possible, and otherwise" if used else f"{subject} were"
        )
        yield f"{rest} sampled along with the parameters."
    elif used:
        check = (
            ", whose accuracy was checked against a finer rule" if checked and Integration.QUADRATURE in ways else ""
        )
        manner = series(f"partly {words}" for words in used) if used[1:] else used[0]
        yield f"{subject} were {'then ' if Integration.PROPAGATION in ways else ''}integrated out {manner}{check}."
    if Integration.CORRECTED in ways:
        yield (
            "For speed, the sampler used an approximate likelihood that was corrected to match the full one at the "
            "posterior mode, and checked against it over the draws."
        )


def _sampler(fit: Fitted, versions: Mapping[str, str]) -> str:
    posterior = fit.posterior
    chains, draws = posterior.values.shape[:2]

    def named(package: str, name: str = "") -> str:
        return f"{name or package} {literal(versions.get(package, ''))}".strip()

    engine = "CmdStan" if posterior.backend == "cmdstan" else named("stanli")
    if posterior.backend == "cmdstan" and posterior.thin is not None:  # else the user ran an export
        engine += f" through {named('cmdstanpy', 'CmdStanPy')}"
    each = " for each imputed data set" if fit.frames > 1 else ""
    thinned = f" (thinned by {posterior.thin})" if (posterior.thin or 1) > 1 else ""
    return (
        f"We used {named('semstan')} ({named('Python')}) and Stan's No-U-Turn sampler ({engine}), with "
        f"{counted(chains // fit.frames, 'chain')} of {counted(draws, 'retained draw')}{thinned}{each}, after "
        f"{counted(posterior.warmup, 'warmup iteration')} (seed {posterior.seed})."
    )


def _convergence(fit: Fitted, found: Diagnostics) -> Iterator[str]:
    diverged = f"{counted(found.divergences, 'transition') if found.divergences else 'no transition'} diverged"
    if not isfinite(found.max_r_hat + found.min_ess):
        yield f"Convergence could not be judged from these draws, so the estimates are not to be relied on; {diverged}."
        return
    within = " within any imputed data set" if fit.frames > 1 else ""
    r_hat, ess = ceil(1000 * found.max_r_hat) / 1000, floor(found.min_ess)  # so that neither only seems to pass
    figures = (
        f"largest rank-normalized R-hat{within} was {r_hat:.3f}, the smallest bulk or tail effective sample size was "
        f"{ess:,}, and {diverged}"
    )
    if found.converged:
        yield f"The chains met the criteria for convergence: the {figures}."
        return
    yield f"The run did not pass its diagnostics, so the estimates are not to be relied on: the {figures}."
    if found.max_r_hat > R_HAT_LIMIT or found.min_ess < ESS_FLOOR:
        yield f"The criteria were an R-hat of at most {R_HAT_LIMIT} and an effective size of at least {ESS_FLOOR}."
    elif not found.divergences:  # those figures don't show what is wrong
        yield literal(found.problems[0]).partition(". ")[0].removesuffix(".") + "."
