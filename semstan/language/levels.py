"""At which levels each variable and each random coefficient has a part.

`nesting` is a table with the model's levels and nothing in them.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import combinations_with_replacement

from semstan.errors import SemstanError
from semstan.ir.facts import DataFacts
from semstan.ir.grouping import grouped
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.ir.variables import Level
from semstan.language.modifiers import Modifier
from semstan.language.statements import Script, Term, variable_names
from semstan.language.syntax import within_limit
from semstan.language.variables import all_latents, latents_of, modelled_names
from semstan.options import Options

type Homes = Mapping[str, int]  # the level of each column that lower levels name too, though it never varies there


def require_fits_levels(script: Script, nesting: Spec, options: Options) -> None:
    for what, term in special_features(script, options) if len(nesting.levels) > 2 else ():
        raise SemstanError(f"{what} is not supported with more than two levels.", term and term.span)


def special_features(script: Script, options: Options) -> Iterator[tuple[str, Term | None]]:
    """Those that need at most two levels, and rows that are independent given their cluster."""
    for term in script.terms:
        used = {"efa()": term.efa, "s()": term.knots, "data()": term.settings("column")}
        yield from ((what, term) for what, is_used in used.items() if is_used)
    yield from ((":~", term) for term in script.moderations)
    for name in ("classes", "weights", "strata", "psu", "cross_loadings", "residual_covariances", "auxiliary"):
        if getattr(options, name):
            yield f"{name}=", None


def with_random_parts(terms: list[Term], nesting: Spec) -> list[Term]:
    """A random coefficient has a part at each higher level that names it, or else at the next above."""
    parts = {}
    for name, own in grouped((name, term) for term in terms for name in term.settings("random")).items():
        above = [at for at in nesting.cluster_levels if all(at in nesting.levels_above(term.level) for term in own)]
        naming = {term.level for term in terms if any(piece.text == name for piece in term.variables)}
        parts[name] = [Node(name, at) for at in [at for at in above if at in naming] or above[:1]]
    return [
        term._replace(random_parts=tuple(node for name in term.settings("random") for node in parts[name]))
        for term in terms
    ]


def with_random_intercepts(terms: list[Term], nesting: Spec, membership: Collection[str] = ()) -> list[Term]:
    """An empty level of clusters means a random intercept for every outcome inside it, all freely correlated.

    `membership` has the name of the latent class, if there is one. Its equation leaves the level empty.
    """
    added: list[Term] = []
    latents = {*all_latents(terms), *membership}
    for group, own in grouped((term.group, term) for term in terms).items():
        for level in nesting.cluster_levels:
            if any(term.level == level and term.lhs.text not in membership for term in own):
                continue
            inside = [term for term in own if level in nesting.levels_above(term.level)]
            pieces = variable_names(inside)
            outcomes = [pieces[name] for name in modelled_names(inside) if name not in latents]
            within_limit(len(added) + len(outcomes) ** 2 // 2, "rows in the parameter table")
            pairs = combinations_with_replacement(outcomes, 2)
            added += [Term(one, "~~", (other,), one.span, group=group, level=level) for one, other in pairs]
    return terms + added


def column_homes(
    terms: list[Term], nesting: Spec, options: Options, facts: DataFacts | None, dummies: Mapping[str, str]
) -> dict[str, int]:
    """The predictors that are constant in the units of a higher level that names them, as `w` may be in `y ~ x*w`.

    `dummies` has the column of each dummy that the terms name.
    """
    homes, latents = dict[str, int](), all_latents(terms)
    for level in nesting.cluster_levels if facts is not None else ():
        inside = [term for term in terms if level in nesting.levels_above(term.level)]
        named = set(variable_names(term for term in terms if term.level == level))
        named &= {name for term in inside for name in term.names}
        named -= {*modelled_names(inside), *latents}
        named -= {term.names[0] for term in inside if len(term.factors) == 1 and term.settings("random")}
        design = options.id_path(nesting, level), options.group
        homes |= {
            name: level for name in sorted(named) if facts and facts.is_cluster_level(dummies.get(name, name), *design)
        }
    return homes


def with_single_main_effects(terms: list[Term], nesting: Spec, homes: Homes) -> list[Term]:
    """An effect of higher-level variables that is written at two levels is one coefficient, of the higher."""
    latents = {level: latents_of(terms, level) for level in nesting.level_numbers}

    def meant(term: Term, level: int) -> list[int | None]:
        reached = (level, *nesting.levels_above(level))
        return [
            next((at for at in reached if name in latents[at] or homes.get(name) == at), None) for name in term.names
        ]

    def path(term: Term, level: int) -> tuple[object, ...]:
        return term.group, level, term.lhs.text, term.op, term.knots, any(term.lags), *sorted(term.names)

    written = {path(term, term.level) for term in terms if term.op == "~"}

    def moved(term: Term) -> Term:
        stays = term.settings("random") or set(term.settings("value")) == {0}
        for level in () if stays else reversed(nesting.levels_above(term.level)):
            if (
                path(term, level) in written
                and None not in (own := meant(term, level))
                and own == meant(term, term.level)
            ):
                return term._replace(level=level)
        return term

    merged = list(map(moved, terms))
    # An outcome that had no other predictor at its level keeps this one at 0, and so its place at that level.
    regressed = {(term.group, term.level, term.lhs.text) for term in merged if term.op == "~"}
    emptied = (t for t in terms if t.op == "~" and (t.group, t.level, t.lhs.text) not in regressed)
    return merged + [term._replace(modifiers=(Modifier((("value", 0.0),), term.span),)) for term in emptied]


def levels_of(terms: list[Term], nesting: Spec, homes: Homes) -> tuple[Level, ...]:
    own = {level: [term for term in terms if term.level == level] for level in nesting.level_numbers}
    latent_names = all_latents(terms)
    named = {level: variable_names(part) for level, part in own.items()}
    for level, part in own.items():
        # A higher level's variable that only multiplies something here is a moderator, and is not split.
        above = nesting.levels_above(level)
        plain = {p.text for term in part for p in (term.variables if len(term.factors) < 2 else (term.lhs,))}
        plain |= {piece.text for term in part for piece in term.factors if piece.lag}
        higher = {name for at in above for name in named[at] if name not in plain or homes.get(name) in above}
        named[level] = {name: piece for name, piece in named[level].items() if name not in higher}
    naming = grouped((name, level) for level, names in named.items() for name in names if name not in latent_names)
    within_limit(len({name for names in named.values() for name in names}), "variables")
    for name, (first, *others) in naming.items():
        for other in (other for other in others if other not in nesting.levels_above(first)):
            raise SemstanError(
                f"{name} is named at the levels {nesting.level_name(first)} and {nesting.level_name(other)}, and "
                f"neither lies in the other. Name it at the one where it has its values, or if it varies from row to "
                f"row, under level: {nesting.level_name(ROW_LEVEL)} too.",
                named[other][name].span,
            )
    levels = []
    for level, names in named.items():
        observed = [name for name in names if name in naming]
        modelled = dict.fromkeys(modelled_names(own[level]) + [name for name in observed if len(naming[name]) > 1])
        outcomes = tuple(name for name in modelled if name not in latent_names)
        covariates = tuple(name for name in observed if name not in modelled)
        levels.append(
            replace(nesting.level(level), latents=latents_of(terms, level), outcomes=outcomes, covariates=covariates)
        )
    return tuple(levels)
