"""Model text to `Spec`: each stage of the language in turn."""

from dataclasses import replace

from semstan.ir.constraints import Similar
from semstan.ir.facts import DataFacts
from semstan.ir.prior import Prior
from semstan.ir.table import Spec
from semstan.language import priors, variables
from semstan.language.blocks import lay_out
from semstan.language.checks import check_table, settle_covariances
from semstan.language.constraints import Solver
from semstan.language.defaults import filled
from semstan.language.draft import Draft
from semstan.language.dummies import named_dummies, with_dummies
from semstan.language.echo import Echo
from semstan.language.invariance import Invariance, add_effects_coding
from semstan.language.names import Names, Ties, ordered_definitions
from semstan.language.nonlinear import Solved
from semstan.language.numbering import with_numbered_rows
from semstan.language.outcomes import require_same_categories, with_families
from semstan.language.parser import parse
from semstan.language.products import label_test, resolve_stars
from semstan.language.scale_factors import apply_scale_factors
from semstan.language.statements import Script, read
from semstan.language.variables import cluster_columns, with_single_main_effects
from semstan.options import Options


def build_spec(text: str, options: Options, facts: DataFacts | None) -> Spec:
    return parameter_table(*read_variables(text, options, facts), options, facts)


def named_columns(text: str) -> tuple[set[str], set[str]]:
    """The columns that a text needs, and the names before a `*`, which are columns or else labels."""
    terms = read(parse(text)).terms
    latents = variables.all_latents(terms)
    named = {piece.text for term in terms for piece in term.variables}
    return named - latents, {piece.text for term in terms for product in term.starred for piece in product} - latents


def parameter_table(spec: Spec, script: Script, options: Options, facts: DataFacts | None) -> Spec:
    draft = filled(spec, script.terms, options)
    _identify(draft, options, means=all(term.group is None for term in script.terms))
    written, script = script, with_numbered_rows(script, draft, options)
    if script.constraints != written.constraints:
        require_same_categories(spec, script, options, facts)
    unsolved = draft.copy()
    spec = _parameters(draft, script, options)
    check_table(spec)
    is_label = label_test(script, None if facts is None else facts.columns, options.priors)
    return replace(spec, equations=Echo(unsolved, spec, script, options, is_label).lines(counts_groups=facts is None))


def read_variables(text: str, options: Options, facts: DataFacts | None) -> tuple[Spec, Script]:
    """A model with its variables and no rows, and the script with the terms that the rows will come from."""
    script = read(parse(text, facts.columns if facts else ()))
    terms = resolve_stars(script, None if facts is None else facts.columns, options.priors)
    placed, groups, n_levels = lay_out(terms + script.scale_factors, script.blocks, options, facts)
    terms, scale_factors = placed[: len(terms)], placed[len(terms) :]
    dummies = named_dummies(terms, facts)
    variables.check_names(terms, n_levels, options, facts, dummies)
    upper = cluster_columns(terms, options, facts, dummies)
    if n_levels == 2:
        terms = with_single_main_effects(variables.with_random_intercepts(terms), upper)
    if facts is not None:
        terms = with_dummies(terms, facts)
        columns = upper - {*variables.modelled_names(terms), *dummies}
        upper |= {dummy for name in columns for dummy in facts.dummies(name) or ()}
    levels = variables.levels_of(terms, n_levels, upper)
    spec = with_families(Spec((), levels, groups), terms, options, facts, script.constraints)
    return spec, replace(script, terms=terms, scale_factors=scale_factors)


def _identify(draft: Draft, options: Options, means: bool) -> None:
    """The scales and origins that span several rows. `means` is whether equal intercepts free the latent means."""
    invariance = Invariance(draft, options)
    invariance.release_later_groups(means)
    if options.identification == "effects":
        add_effects_coding(draft, invariance.held)
    invariance.tie()


def _parameters(draft: Draft, script: Script, options: Options) -> Spec:
    """Ties, constraints and priors, and a number for each parameter that is left free."""
    names = Names(draft.frozen())
    draft.spec = replace(draft.spec, definitions=ordered_definitions(script.definitions, names))
    assigned = priors.assignments(draft, names, options)
    ties = Ties(draft, names)
    residual_variances = apply_scale_factors(draft, script, names, ties)
    ties.spread()
    with_prior = {index for one in assigned if one.rank != priors.CLASS for index in one.rows}
    solved = Solver(draft, names, ties, with_prior).solve(script.constraints, residual_variances)
    settle_covariances(draft)
    ties.spread()

    numbers: list[int | None] = [None] * len(draft.rows)
    for number, indices in enumerate(rows for first, rows in ties.sets().items() if draft.rows[first].value is None):
        for index in indices:
            numbers[index] = number
    return _numbered(draft, numbers, solved, priors.winning_priors(draft, assigned, numbers))


def _numbered(draft: Draft, numbers: list[int | None], solved: Solved, chosen: dict[int, Prior]) -> Spec:
    number_of = {index: number for index, number in enumerate(numbers) if number is not None}
    for index, row in enumerate(draft.rows):
        if index in number_of:
            draft.change(index, parameter=number_of[index], prior=chosen.get(number_of[index]))
        elif row.prior or row.start is not None:
            draft.change(index, prior=None, start=None)
    sets = (
        (tuple(dict.fromkeys(number_of[i] for i in indices if i in number_of)), sd) for indices, sd in draft.similar
    )
    similar = tuple(Similar(parameters, sd) for parameters, sd in sets if len(parameters) > 1)
    return solved.numbered(replace(draft.frozen(), similar=similar))
