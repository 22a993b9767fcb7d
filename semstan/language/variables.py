"""What each name is: latent, outcome, covariate or dummy. It has that role in every group."""

from collections import Counter
from collections.abc import Collection, Mapping

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.facts import DataFacts
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.ir.text import quoted
from semstan.language.dummies import dummy_terms, require_like_labels
from semstan.language.statements import Term, random_names, random_parts, right_names, variable_names
from semstan.language.syntax import Piece, within_limit
from semstan.options import Options


def latents_of(terms: list[Term], level: int) -> tuple[str, ...]:
    """Factors, then random coefficients, then phantoms."""
    factors = [term for term in terms if term.op == "=~" and term.level == level]
    measured = [term.lhs.text for term in factors if term.factors]
    return tuple(dict.fromkeys(measured + random_parts(terms, level) + [term.lhs.text for term in factors]))


def all_latents(terms: list[Term]) -> set[str]:
    return {term.lhs.text for term in terms if term.op == "=~"}.union(random_names(terms))


def modelled_names(terms: list[Term]) -> list[str]:
    """The names that do more than predict: indicators first, then the left sides of regressions, then the rest."""
    regressed = (term.lhs.text for term in terms if term.op == "~")
    rest = variable_names(term for term in terms if term.op != "~")
    return list(dict.fromkeys((*right_names(terms, "=~"), *regressed, *rest)))


def check_names(
    terms: list[Term], nesting: Spec, options: Options, facts: DataFacts | None, dummies: Collection[str]
) -> None:
    """A latent variable hides a column of the same name, such as a sum score."""
    within_limit(len(variable_names(terms)), "variables")
    latents = {level: set(latents_of(terms, level)) for level in nesting.level_numbers}
    latent_names = all_latents(terms)
    columns = {*(facts.columns if facts else ()), *dummies}
    ids = options.id_columns(facts.columns if facts else ())
    for term in terms:
        for name in term.settings("random"):
            _check_random(term, name, nesting, taken=name in columns or name in latents[term.level])
        for piece in term.variables:
            name = piece.text
            if name in latent_names:
                _check_level(term, piece, nesting, latents)
            elif facts is not None and name not in columns:
                hint = did_you_mean(name, [*facts.columns, *sorted(latent_names)])
                hint = hint or "".join(f" {note}" for note in facts.notes)
                raise SemstanError(f"{name} is neither a column of the data nor a latent variable.{hint}", piece.span)
            elif name in (options.group, *ids):
                option = "group" if name == options.group else "cluster"
                raise SemstanError(f"{name} is the {option}= column, so it cannot be a variable too.", piece.span)
        if term.op in ("=~", "~") and term.lhs.text in term.concurrent:
            what = "predict itself" if term.op == "~" else "be its own indicator: give the factor a name of its own"
            raise SemstanError(f"{term.lhs.text} cannot {what}.", term.span)


def _check_level(term: Term, latent: Piece, nesting: Spec, latents: Mapping[int, set[str]]) -> None:
    """A predictor may be of a higher level."""
    predicts = term.op == "~" and latent is not term.lhs
    reached = (term.level, *(nesting.levels_above(term.level) if predicts else ()))
    homes = [level for level, names in latents.items() if latent.text in names]
    if homes and set(homes).isdisjoint(reached):
        raise SemstanError(
            f"{latent.text} is a latent variable of the {nesting.level_name(homes[0])} level. To have it at the "
            f"{nesting.level_name(term.level)} level too, give it indicators there.",
            latent.span,
        )


def _check_random(term: Term, name: str, nesting: Spec, taken: bool) -> None:
    if not nesting.multilevel:
        raise SemstanError("rv() varies over clusters, so it needs level: blocks and cluster=.", term.span)
    if term.op == "~~" and not term.is_variance:
        one, other = quoted(term.lhs.text), quoted(term.names[0])
        raise SemstanError(
            "A covariance can't be random, but the variance of a common factor can: "
            f'common =~ 1*{one} + 1*{other}; common ~~ rv("{name}")*common. For a negative one, write -1*{other}.',
            term.span,
        )
    if term.is_variance and term.level != ROW_LEVEL:
        raise SemstanError("Only a variance of the within level can be random.", term.span)
    if not nesting.levels_above(term.level) or not (term.op in ("=~", "~") or term.is_variance):
        inner = "the within level" + (", or of a level that is nested in another" if len(nesting.levels) > 2 else "")
        raise SemstanError(f"rv() is for regressions, loadings and variances of {inner}.", term.span)
    if taken:
        message = f'rv("{name}") needs a name of its own: {name} is already a variable or a column.'
        raise SemstanError(message, term.span)
    if all(part.name != name for part in term.random_parts):
        raise SemstanError(f'rv("{name}") stands at levels that lie in no common one. Use two names.', term.span)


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
        for one in dummy_terms(term, dummies) if coded_here else [term]:
            expanded.append(one)
            within_limit(len(expanded), "rows in the parameter table")
    require_like_labels(terms, dummies)
    return expanded
