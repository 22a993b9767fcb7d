"""Model text to `Spec`: each stage of the language in turn."""

from dataclasses import replace

from semstan.ir.constraints import Similar
from semstan.ir.facts import DataFacts
from semstan.ir.prior import Prior
from semstan.ir.table import CLASS, Spec
from semstan.ir.text import residual_owner
from semstan.language import levels, priors, variables
from semstan.language.blocks import lay_out
from semstan.language.checks import check_table, settle_covariances
from semstan.language.classes import Sharing, require_combinable
from semstan.language.constraints import Solver
from semstan.language.defaults import filled
from semstan.language.draft import Draft
from semstan.language.dynamics import check_dynamics
from semstan.language.echo import Echo
from semstan.language.exploratory import add_blocks, link_blocks
from semstan.language.invariance import Invariance, add_effects_coding
from semstan.language.logits import Logits, owner_of
from semstan.language.membership import class_level, in_cells, with_class_indicators, with_class_node, with_classes
from semstan.language.moderation import add_moderations, check_varying, with_moderators
from semstan.language.names import Names, Ties, ordered_definitions
from semstan.language.numbering import with_numbered_rows
from semstan.language.outcomes import require_same_categories, with_families
from semstan.language.parser import parse
from semstan.language.products import StarReader, resolve_stars
from semstan.language.residuals import with_residuals
from semstan.language.rotatable import require_rotatable
from semstan.language.scale_factors import apply_scale_factors
from semstan.language.shrinkage import with_shrunk_rows
from semstan.language.smooths import with_weights
from semstan.language.statements import Script, read, variable_names
from semstan.language.variables import named_dummies, with_dummies
from semstan.options import Options


def build_spec(text: str, options: Options, facts: DataFacts | None) -> Spec:
    return parameter_table(*read_variables(text, options, facts), options, facts)


def named_columns(text: str) -> tuple[set[str], set[str]]:
    """The columns that a text needs, and the names before a `*`, which are columns or else labels."""
    script = read(parse(text))
    terms = script.terms
    latents = variables.all_latents(terms)
    starred = {piece.text for term in terms for product in term.starred for piece in product}
    moderators = {name for term in script.moderations for name in term.names}
    moderators |= {name for term in terms for name in term.settings("column")}
    names = (variable_names(terms).keys() | moderators) - latents
    names = {residual_owner(name) or name for name in names} - latents
    return names.union(filter(None, map(owner_of, names))), starred - latents


def parameter_table(spec: Spec, script: Script, options: Options, facts: DataFacts | None) -> Spec:
    draft = filled(spec, script.terms, options)
    add_blocks(draft, script.terms, options)
    _identify(draft, script, options)
    written, script = script, with_numbered_rows(script, draft, options)
    add_moderations(draft, script.moderations)
    if script.constraints != written.constraints:
        require_same_categories(spec, script, options, facts)
    unsolved = draft.copy()
    spec = _parameters(draft, script, options)
    require_rotatable(spec)
    check_table(spec)
    check_varying(spec)
    spec = with_weights(spec)
    is_label = StarReader(script, None if facts is None else facts.columns, options.priors).is_sure_label
    lines = Echo(unsolved, spec, script, options, is_label).lines(counts_groups=facts is None)
    return with_shrunk_rows(replace(spec, equations=lines), options)


def read_variables(text: str, options: Options, facts: DataFacts | None) -> tuple[Spec, Script]:
    """A model with its variables and no rows, and the script with the terms that the rows will come from."""
    script = read(parse(text, facts.columns if facts else ()))
    terms = resolve_stars(script, None if facts is None else facts.columns, options.priors)
    require_combinable(script, options)
    terms = with_class_indicators(terms, options)
    placed, groups, nesting = lay_out(terms + script.scale_factors, script.blocks, options, facts)
    terms, scale_factors = placed[: len(terms)], placed[len(terms) :]
    terms = with_residuals(terms)
    levels.require_fits_levels(script, nesting, options)
    of_classes = class_level(terms, len(nesting.levels), options)
    terms = with_class_node(terms, of_classes)
    logits = Logits(terms, options, facts)
    terms = levels.with_random_parts(logits.spread(terms), nesting)
    for term in script.moderations:
        logits.require_no_predictor(term)
    dummies = named_dummies(terms, facts)
    variables.check_names(logits.completed(terms), nesting, options, facts, {*dummies, *logits.owners})
    homes = levels.column_homes(terms, nesting, options, facts, dummies)
    if nesting.multilevel:
        terms = levels.with_random_intercepts(terms, nesting, [CLASS] if of_classes else [])
        terms = levels.with_single_main_effects(terms, nesting, homes)
    terms = logits.completed(terms)
    if facts is not None:
        terms = with_dummies(terms, facts)
        columns = homes.keys() - {*variables.modelled_names(terms), *dummies}
        homes |= {dummy: homes[name] for name in columns for dummy in facts.dummies(name) or ()}
    spec = Spec((), levels.levels_of(terms, nesting, homes), groups)
    spec = with_families(logits.added_to(spec), terms, options, facts, script.constraints)
    check_dynamics(spec, terms, script, options, facts)
    spec, moderations = with_moderators(spec, terms, script.moderations, options, facts)
    script = replace(script, moderations=moderations)
    spec = with_classes(spec, of_classes, options)
    return spec, replace(script, terms=in_cells(terms, spec), scale_factors=scale_factors)


def _identify(draft: Draft, script: Script, options: Options) -> None:
    """The scales and origins that span several rows. In `group:` blocks, equal intercepts free no latent means."""
    invariance, sharing = Invariance(draft, options), Sharing(draft, script.terms, options)
    sharing.free_means()
    invariance.release_later_groups(means=all(block[-1].kind != "group" for block in script.blocks))
    held = invariance.held | sharing.tie()
    if options.identification == "effects":
        add_effects_coding(draft, held)
    invariance.tie()
    link_blocks(draft, options)


def _parameters(draft: Draft, script: Script, options: Options) -> Spec:
    """Ties, constraints and priors, and a number for each parameter that is left free."""
    names = Names(draft.frozen())
    draft.spec = replace(draft.spec, definitions=ordered_definitions(script.definitions, names))
    assigned = priors.assignments(draft, names, options)
    ties = Ties(draft, names)
    residual_variances = apply_scale_factors(draft, script, names, ties)
    ties.spread()
    with_prior = {index for one in assigned if one.rank != priors.CLASS for index in one.rows}
    solver = Solver(draft, names, ties, with_prior)
    solver.solve(script.constraints, residual_variances)
    settle_covariances(draft)
    ties.spread()
    free = (rows for first, rows in ties.sets().items() if draft.rows[first].value is None)
    numbers = {index: number for number, rows in enumerate(free) for index in rows}
    return solver.added_to(_numbered(draft, numbers, priors.winning_priors(draft, assigned, numbers)))


def _numbered(draft: Draft, numbers: dict[int, int], chosen: dict[int, Prior]) -> Spec:
    """`numbers` has the parameter of each free row, and `chosen` the priors of parameters."""
    for index, row in enumerate(draft.rows):
        if index in numbers:
            draft.change(index, parameter=numbers[index], prior=chosen.get(numbers[index]))
        elif row.prior or row.start is not None:
            draft.change(index, prior=None, start=None)
    sets = ((tuple(dict.fromkeys(numbers[i] for i in indices if i in numbers)), sd) for indices, sd in draft.similar)
    return replace(draft.frozen(), similar=tuple(Similar(own, sd) for own, sd in dict.fromkeys(sets) if len(own) > 1))
