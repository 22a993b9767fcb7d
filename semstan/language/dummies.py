"""Categorical covariates as their dummies, which a text may also name one by one."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

from semstan.errors import SemstanError
from semstan.ir.facts import DataFacts
from semstan.ir.text import quoted
from semstan.language.statements import Term, right_names
from semstan.language.syntax import within_limit
from semstan.language.variables import all_latents, modelled_names


def named_dummies(terms: list[Term], facts: DataFacts | None) -> dict[str, str]:
    """The column of each predictor that is written as a dummy, such as `sex_m`."""
    if facts is None:
        return {}
    predictors = right_names(terms, "~")
    known = {*facts.columns, *modelled_names(terms), *all_latents(terms)}
    found = {}
    for name in (name for name in predictors if name not in known):
        for column in (column for column in facts.columns if name.startswith(f"{column}_")):
            if name in (dummies := facts.dummies(column) or ()):
                found[name] = column
                if column not in predictors and (others := [one for one in dummies if one not in predictors]):
                    raise SemstanError(
                        f"{name} is one dummy of {column}, and the model lacks {', '.join(others)}. Write {column} for "
                        "them all, or name each.",
                        predictors[name].span,
                    )
    return found


def with_dummies(terms: list[Term], facts: DataFacts) -> list[Term]:
    """The terms with each categorical covariate replaced by its dummies."""
    others = {*modelled_names(terms), *all_latents(terms)}
    columns = set(facts.columns) - others
    dummies = {name: coded for name in right_names(terms, "~") if name in columns and (coded := facts.dummies(name))}
    taken = Counter([*others, *(dummy for coded in dummies.values() for dummy in coded)])
    for name, dummy in ((name, dummy) for name, coded in dummies.items() for dummy in coded if taken[dummy] > 1):
        raise SemstanError(f"{dummy} names both a category of {name} and something else in the model. Rename one.")
    expanded: list[Term] = []
    for term in terms:
        coded_here = term.op == "~" and dummies.keys() & term.names
        for one in _dummy_terms(term, dummies) if coded_here else [term]:
            expanded.append(one)
            within_limit(len(expanded), "rows in the parameter table")
    return expanded


def _dummy_terms(term: Term, dummies: dict[str, tuple[str, ...]]) -> Iterator[Term]:
    for name in dummies.keys() & term.names:
        if term.names.count(name) > 1:
            raise SemstanError(f"{name} is categorical, so it cannot be multiplied by itself.", term.span)
        single = term.settings("label") + term.settings("equal") + term.settings("random")
        if len(dummies[name]) > 1 and (single or any(value is not None for value in term.settings("value"))):
            raise SemstanError(
                f"{name} is categorical and has {len(dummies[name])} coefficients, so one label, value or rv() cannot "
                f"stand for them. Write its dummies, each with its own: {' + '.join(map(quoted, dummies[name]))}.",
                term.span,
            )
    choices = [[piece._replace(text=name) for name in dummies.get(piece.text, (piece.text,))] for piece in term.factors]
    return (term._replace(factors=factors) for factors in product(*choices))
