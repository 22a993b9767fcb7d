"""Between-level variables that predict in within equations, as `w` does in `y ~ x*w`."""

from collections.abc import Mapping

from semstan.ir.facts import DataFacts
from semstan.ir.table import BETWEEN, WITHIN
from semstan.language.modifiers import Modifier
from semstan.language.statements import Term
from semstan.language.variables import latents_of, modelled_names
from semstan.options import Options


def cluster_columns(
    terms: list[Term], options: Options, facts: DataFacts | None, dummies: Mapping[str, str]
) -> set[str]:
    """The within predictors that are also named between, and have no within part to split off.

    `dummies` has the column of each dummy that the terms name.
    """
    if facts is None or options.cluster is None:
        return set()
    within = [term for term in terms if term.level == WITHIN]
    named = {piece.text for term in terms if term.level == BETWEEN for piece in term.variables}
    named &= {piece.text for term in within for piece in term.factors}
    named -= {*modelled_names(within), *latents_of(terms, BETWEEN)}
    named -= {term.factors[0].text for term in within if len(term.factors) == 1 and term.settings("random")}
    return {
        name
        for name in sorted(named)
        if facts.is_cluster_level(dummies.get(name, name), options.cluster, options.group)
    }


def with_single_main_effects(terms: list[Term], columns: set[str]) -> list[Term]:
    """An effect of between variables that is written at both levels is one coefficient, of the between level."""
    upper = columns | (set(latents_of(terms, BETWEEN)) - set(latents_of(terms, WITHIN)))

    def path(term: Term) -> tuple[object, ...]:
        return term.group, term.lhs.text, term.op, *sorted(piece.text for piece in term.factors)

    between = {
        path(term)
        for term in terms
        if term.level == BETWEEN and term.op == "~" and all(piece.text in upper for piece in term.factors)
    }

    def moves(term: Term) -> bool:
        stays = term.settings("random") or set(term.settings("value")) == {0}
        return term.level == WITHIN and path(term) in between and not stays

    merged = [term._replace(level=BETWEEN) if moves(term) else term for term in terms]
    # An outcome that had no other within predictor keeps this one at 0, and so its place at that level.
    regressed = {(term.group, term.lhs.text) for term in merged if term.level == WITHIN and term.op == "~"}
    emptied = (term for term in terms if moves(term) and (term.group, term.lhs.text) not in regressed)
    return merged + [term._replace(modifiers=(Modifier((("value", 0.0),), term.span),)) for term in emptied]
