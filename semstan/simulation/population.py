"""A model read without data, as the population that data are drawn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from semstan.analysis.ambiguity import unambiguous_spec
from semstan.api.reading import ModelText, text_of
from semstan.arrays import Floats
from semstan.data.source import Source
from semstan.errors import SemstanError
from semstan.inference.problem import Problem
from semstan.ir.classes import pooled
from semstan.ir.facts import DataFacts
from semstan.ir.families import zero_name
from semstan.ir.table import Spec
from semstan.ir.text import quoted, residual_owner
from semstan.language.blocks import written_groups
from semstan.language.logits import owner_of
from semstan.language.options import checked
from semstan.language.parser import parse
from semstan.language.products import resolve_stars
from semstan.language.statements import Term, read
from semstan.numerics.prior_draws import prior_draws
from semstan.options import Options
from semstan.simulation.written import written_values


@dataclass(frozen=True, eq=False)
class Population:
    """`options` name the group and cluster columns. `values` is None where they are drawn from the priors."""

    text: str
    options: Options
    facts: DataFacts
    spec: Spec
    values: Floats | None

    @classmethod
    def read(
        cls,
        model: ModelText,
        keywords: Mapping[str, Any],
        groups: tuple[str, ...],
        covariates: Source | None,
        from_priors: bool,
    ) -> "Population":
        """`groups` are those that the sample sizes name, if they do."""
        text, options = text_of(model), checked(**keywords)
        if options.is_survey:
            raise SemstanError(
                "Simulated rows are a simple random sample, so weights=, strata= and psu= have no part in them. To fit "
                'one level to simulated clusters, a study takes fit_options={"psu": "cluster"}.'
            )
        if options.priors and not from_priors:
            raise SemstanError("priors= has no part in simulating from written values. Add from_priors=True.")
        script = read(parse(text, covariates.columns if covariates else ()))
        terms = resolve_stars(script, covariates.columns if covariates else None, options.priors)
        for term in (term for term in terms if term.efa):
            raise SemstanError(
                "A population can't have an efa() block. Write its factors with their loadings as an ordinary model; "
                "a study takes the exploratory one as fitted=.",
                term.lhs.span,
            )
        if not groups and covariates and options.group in covariates.columns:
            groups = covariates.groups(options.group)
        groups = groups or written_groups(terms, script.blocks, options.classes)
        if options.group is not None and not groups:
            raise SemstanError(f'Name the groups of {options.group} with their sizes, as in n={{"a": 100, "b": 150}}.')
        multilevel = any(block[-1].kind == "level" for block in script.blocks)
        options = replace(
            options,
            group=options.group or ("group" if groups else None),
            cluster=options.cluster or ("cluster" if multilevel else None),
            time=options.time or ("time" if any(term.lags for term in terms) else None),
        )
        moderators = [piece.text for term in script.moderations for piece in term.factors]
        facts = _Facts(terms, moderators, options, groups, covariates)
        spec = unambiguous_spec(text, options, facts, simulated=not from_priors)
        if from_priors:
            return cls(text, options, facts, Problem.of(spec, options, ()).spec, None)
        return cls(text, options, facts, spec, written_values(spec))

    @cached_property
    def layout(self) -> Spec:
        """The model by the user's groups, whatever classes it has."""
        return pooled(self.spec)

    @property
    def id_columns(self) -> tuple[str, ...]:
        return self.options.id_columns(self.facts.columns)

    def draw_values(self, rng: np.random.Generator) -> Floats:
        return prior_draws(self.spec, rng, 1, self.options.orient)[0] if self.values is None else self.values


class _Facts:
    """What the data will be like: every name that is not latent is a column."""

    notes = ()

    def __init__(
        self,
        terms: list[Term],
        moderators: list[str],
        options: Options,
        groups: tuple[str, ...],
        covariates: Source | None,
    ) -> None:
        self._terms, self._groups, self._covariates = terms, groups, covariates
        latents = {term.lhs.text for term in terms if term.op == "=~"}
        latents.update(name for term in terms for name in term.settings("random"))
        names = [piece.text for term in terms for piece in term.variables if piece.text not in latents]
        names = [name for name in names if name != zero_name(owner_of(name) or "")]
        names = [name for name in (residual_owner(name) or name for name in names) if name not in latents]
        names += [name for name in moderators if name not in latents]
        ids = options.id_columns(covariates.columns if covariates else ())
        names += [name for name in (*options.families, options.group, options.time, *ids) if name]
        self.columns = tuple(dict.fromkeys([*names, *(covariates.columns if covariates else ())]))

    def groups(self, column: str) -> tuple[str, ...]:
        return self._groups

    def is_ordered(self, column: str) -> bool:
        return False

    def categories(self, column: str) -> tuple[str | float, ...]:
        """0 and 1 for a binary item, and otherwise 1, 2, ..."""
        bars = {term.factors[0].text for term in self._terms if term.op == "|" and term.lhs.text == column}
        if not bars:
            example = f"{quoted(column)} | -0.5*t1 + 0.5*t2"
            raise SemstanError(f"{column} is ordinal, so write its thresholds, as in {example}.")
        return (0.0, 1.0) if len(bars) == 1 else tuple(float(code) for code in range(1, len(bars) + 2))

    def declared_categories(self, column: str) -> tuple[str | float, ...]:
        return ()

    def nominal_categories(self, column: str) -> tuple[str | float, ...]:
        return ()

    def dummies(self, column: str) -> tuple[str, ...] | None:
        return self._covariates.dummies(column) if self._covariates and column in self._covariates.columns else None

    def is_cluster_level(self, column: str, cluster: Sequence[str], group: str | None) -> bool:
        given = self._covariates
        if not given or not {column, *cluster} <= set(given.columns):
            return False
        return given.is_cluster_level(column, cluster, group if group in given.columns else None)
