"""What each name is: latent, outcome, covariate or dummy, and at which level. It has that role in every group."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import combinations_with_replacement

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.facts import DataFacts
from semstan.ir.grouping import grouped
from semstan.ir.table import BETWEEN, ROW_LEVEL
from semstan.ir.variables import Level
from semstan.language.dummies import dummy_terms, require_like_labels
from semstan.language.modifiers import Modifier
from semstan.language.statements import Term, random_names, right_names, variable_names
from semstan.language.syntax import Piece, within_limit
from semstan.options import Options


def latents_of(terms: list[Term], level: int) -> tuple[str, ...]:
    """Factors, then random coefficients, then phantoms."""
    factors = [term for term in terms if term.op == "=~" and term.level == level]
    random = [] if level == ROW_LEVEL else random_names(terms)
    measured = [term.lhs.text for term in factors if term.factors]
    return tuple(dict.fromkeys(measured + random + [term.lhs.text for term in factors]))


def all_latents(terms: list[Term]) -> set[str]:
    return {term.lhs.text for term in terms if term.op == "=~"}.union(random_names(terms))


def modelled_names(terms: list[Term]) -> list[str]:
    """The names that do more than predict: indicators first, then the left sides of regressions, then the rest."""
    regressed = (term.lhs.text for term in terms if term.op == "~")
    rest = variable_names(term for term in terms if term.op != "~")
    return list(dict.fromkeys((*right_names(terms, "=~"), *regressed, *rest)))


def check_names(
    terms: list[Term], n_levels: int, options: Options, facts: DataFacts | None, dummies: Collection[str]
) -> None:
    """A latent variable hides a column of the same name, such as a sum score."""
    within_limit(len(variable_names(terms)), "variables")
    latents = {level: set(latents_of(terms, level)) for level in range(ROW_LEVEL, n_levels + 1)}
    latent_names = all_latents(terms)
    columns = {*(facts.columns if facts else ()), *dummies}
    for term in terms:
        for name in term.settings("random"):
            _check_random(term, name, n_levels, taken=name in columns or name in latents[ROW_LEVEL])
        for piece in term.variables:
            name = piece.text
            if name in latent_names:
                _check_level(term, piece, latents[term.level])
            elif facts is not None and name not in columns:
                hint = did_you_mean(name, [*facts.columns, *sorted(latent_names)])
                hint = hint or "".join(f" {note}" for note in facts.notes)
                raise SemstanError(f"{name} is neither a column of the data nor a latent variable.{hint}", piece.span)
            elif name in (options.group, options.cluster):
                option = "group" if name == options.group else "cluster"
                raise SemstanError(f"{name} is the {option}= column, so it cannot be a variable too.", piece.span)
        if term.op in ("=~", "~") and term.lhs.text in term.names:
            what = "predict itself" if term.op == "~" else "be its own indicator: give the factor a name of its own"
            raise SemstanError(f"{term.lhs.text} cannot {what}.", term.span)


def _check_level(term: Term, latent: Piece, own: set[str]) -> None:
    reaches_up = term.level == ROW_LEVEL and term.op == "~" and latent is not term.lhs
    if latent.text not in own and not reaches_up:
        home, here = ("between", "within") if term.level == ROW_LEVEL else ("within", "between")
        raise SemstanError(
            f"{latent.text} is a latent variable of the {home} level. To have it at the {here} level too, "
            "give it indicators there.",
            latent.span,
        )


def _check_random(term: Term, name: str, n_levels: int, taken: bool) -> None:
    if n_levels == 1:
        raise SemstanError("rv() varies over clusters, so it needs level: blocks and cluster=.", term.span)
    if term.level != ROW_LEVEL or term.op not in ("=~", "~"):
        raise SemstanError("rv() is for regressions and loadings of the within level.", term.span)
    if taken:
        message = f'rv("{name}") needs a name of its own: {name} is already a variable or a column.'
        raise SemstanError(message, term.span)


def with_random_intercepts(terms: list[Term], membership: Collection[str] = ()) -> list[Term]:
    """An empty between level means a random intercept for every outcome, all freely correlated.

    `membership` has the name of the latent class, if there is one. Its equation leaves the level empty.
    """
    added: list[Term] = []
    for group, own in grouped((term.group, term) for term in terms).items():
        if all(term.level == ROW_LEVEL or term.lhs.text in membership for term in own):
            pieces = variable_names(own)
            latents = (*latents_of(terms, ROW_LEVEL), *membership)
            outcomes = [pieces[name] for name in modelled_names(own) if name not in latents]
            within_limit(len(added) + len(outcomes) ** 2 // 2, "rows in the parameter table")
            pairs = combinations_with_replacement(outcomes, 2)
            added += [Term(one, "~~", (other,), one.span, group=group, level=BETWEEN) for one, other in pairs]
    return terms + added


def levels_of(terms: list[Term], n_levels: int, upper: set[str]) -> tuple[Level, ...]:
    """`upper` holds the columns that are between variables wherever they are named."""
    own = [[term for term in terms if term.level == level] for level in range(1, n_levels + 1)]
    latents = [latents_of(terms, level) for level in range(1, n_levels + 1)]
    named = [variable_names(part) for part in own]
    latent_names = all_latents(terms)
    split: set[str] = set()
    if n_levels > 1:
        # A between variable that only multiplies something at the within level is a moderator, and is not split.
        plain = {p.text for term in own[0] for p in (term.variables if len(term.factors) < 2 else (term.lhs,))}
        plain -= upper
        named[0] = {name: piece for name, piece in named[0].items() if name in plain or name not in named[1]}
        split = named[0].keys() & named[1].keys()
    levels = []
    for part, latent, names in zip(own, latents, named, strict=True):
        modelled = dict.fromkeys(modelled_names(part) + [name for name in names if name in split])
        outcomes = tuple(name for name in modelled if name not in latent_names)
        covariates = tuple(name for name in names if name not in modelled and name not in latent_names)
        levels.append(Level(latent, outcomes, covariates))
    within_limit(len({name for names in named for name in names}), "variables")
    return tuple(levels)


def cluster_columns(
    terms: list[Term], options: Options, facts: DataFacts | None, dummies: Mapping[str, str]
) -> set[str]:
    """The within predictors that are constant in each cluster and also named between, as `w` may be in `y ~ x*w`.

    `dummies` has the column of each dummy that the terms name.
    """
    if facts is None or options.cluster is None:
        return set()
    within = [term for term in terms if term.level == ROW_LEVEL]
    named = set(variable_names(term for term in terms if term.level != ROW_LEVEL))
    named &= {name for term in within for name in term.names}
    named -= {*modelled_names(within), *latents_of(terms, BETWEEN)}
    named -= {term.names[0] for term in within if len(term.factors) == 1 and term.settings("random")}
    design = options.cluster, options.group
    return {name for name in sorted(named) if facts.is_cluster_level(dummies.get(name, name), *design)}


def with_single_main_effects(terms: list[Term], columns: set[str]) -> list[Term]:
    """An effect of between variables that is written at both levels is one coefficient, of the between level."""
    upper = columns | (set(latents_of(terms, BETWEEN)) - set(latents_of(terms, ROW_LEVEL)))

    def path(term: Term) -> tuple[object, ...]:
        return term.group, term.lhs.text, term.op, term.knots, *sorted(term.names)

    between = {path(term) for term in terms if term.level != ROW_LEVEL and term.op == "~" and upper >= set(term.names)}

    def moves(term: Term) -> bool:
        stays = term.settings("random") or set(term.settings("value")) == {0}
        return term.level == ROW_LEVEL and path(term) in between and not stays

    merged = [term._replace(level=BETWEEN) if moves(term) else term for term in terms]
    # An outcome that had no other within predictor keeps this one at 0, and so its place at that level.
    regressed = {(term.group, term.lhs.text) for term in merged if term.level == ROW_LEVEL and term.op == "~"}
    emptied = (term for term in terms if moves(term) and (term.group, term.lhs.text) not in regressed)
    return merged + [term._replace(modifiers=(Modifier((("value", 0.0),), term.span),)) for term in emptied]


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
