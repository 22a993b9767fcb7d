"""The equations of each level.

They are identified by construction. The structural part is recursive, and no two variables have both a path and a
covariance; a feedback loop has an instrument for each side. A factor has three indicators, or one without error.
"""

from random_models.draft import COVARIATES, Variable

# In a row, by whether there are two levels and whether the model may be nonlinear. More would slow the integrals.
MOST_LATENTS = {(False, False): 5, (False, True): 4, (True, False): 4, (True, True): 2}


def within_level(draft):
    earlier = [draft.covariate() for _ in range(draft.pick(0, 1, 1, 2))]
    special = draft.pick(_growth, _second_order, _bifactor, _twins, _feedback, _long_scale, _change_score, *[None] * 13)
    most = MOST_LATENTS[draft.wants("levels"), draft.wants("families") or draft.wants("products")]
    special = None if special is _second_order and most < 4 else special
    earlier += special(draft) if special else []
    for _ in range(draft.pick(0, 0, 1) if special else draft.pick(1, 2, 2, 3)):
        room = sum(one.kind == "latent" and not one.between for one in draft.variables) < most
        kind = draft.pick("factor", "factor", "outcome") if room else "outcome"
        predictors = [one for one in earlier if draft.chance(0.65)]
        if kind == "outcome" and not predictors:
            predictors = earlier[-1:] or [draft.covariate()]
        signal = sum(one.values for one in predictors) / max(len(predictors), 1)
        if kind == "outcome":
            variable = draft.outcome(draft.family(), signal)
        elif draft.wants("zero variances", 0.25) and draft.has("single indicator"):
            variable = draft.factor(signal, count=1)
            variable.items[0].exact = True
        else:
            variable = draft.factor(signal)
        if predictors:
            draft.regress(variable, predictors)
        earlier.append(variable)
    factors = [one for one in draft.variables if len(one.items) > 2 and special is not _bifactor]
    for place, factor in enumerate(factors):
        _vary_measurement(draft, factor, factors[place - 1] if place else None)


def _growth(draft):
    draft.features.add("growth")
    level, slope = (draft.add("f", "latent", sd * draft.noise()) for sd in (1, 0.4))
    waves = [draft.outcome("normal", level.values + time * slope.values) for time in range(draft.pick(3, 4))]
    draft.write(f"{level} =~ {' + '.join(f'1*{wave}' for wave in waves)}")
    draft.write(f"{slope} =~ {' + '.join(f'{time}*{wave}' for time, wave in enumerate(waves))}")
    draft.write(f"{level} ~~ NA*{level}; {slope} ~~ NA*{slope}")
    if not draft.wants("levels"):
        draft.write(f"{level} + {slope} ~ NA*1; {' + '.join(map(str, waves))} ~ 0*1")
    covariates = [one for one in draft.variables if one.kind == "number"]
    for factor in (level, slope) if covariates and draft.chance(0.5) else ():
        draft.regress(factor, covariates)
    return [level, slope]


def _second_order(draft):
    draft.features.add("second order")
    general = draft.add("f", "latent", draft.noise())
    draft.measure(general, [draft.factor(general.values, count=3) for _ in range(3)])
    return [general]


def _bifactor(draft):
    draft.features.add("bifactor")
    draft.options["identification"] = draft.pick("marker", "standardized")
    general, specific = draft.add("f", "latent", draft.noise()), draft.factor(0.0, count=3)
    own = [draft.outcome(specific.items[0].kind, general.values) for _ in range(3)]
    for item in specific.items:
        item.values = item.values + 0.7 * general.values
    draft.measure(general, own + specific.items)
    draft.write(f"{general} ~~ 0*{specific}")
    return [general]


def _long_scale(draft):
    """Enough indicators for the covariance matrix to be inverted by Woodbury's identity."""
    draft.features.add("many indicators")
    draft.topics.discard("families")
    return [draft.factor(draft.noise(), count=7 if draft.wants("levels") else 22)]


def _twins(draft):
    """Two outcomes of latents that correlate perfectly."""
    draft.features.add("singular covariance")
    family, shared = "probit" if draft.link == "probit" and draft.chance(0.6) else "normal", draft.noise()
    latents, (_, tied) = [draft.add("f", "latent", shared) for _ in range(2)], draft.label("a")
    for latent in latents:
        twin = draft.outcome(family, shared)
        draft.write(f"{latent} =~ NA*{twin} + {tied}{twin}; {latent} ~~ 1*{latent}; {latent} ~ 0*1")
        draft.write(f"{twin} ~~ {'NA' if family == 'normal' else 1}*{twin}")
    draft.write(f"{latents[0]} ~~ 1*{latents[1]}")
    draft.options |= {"orthogonal": True, "kind": "sem"}
    return []


def _change_score(draft):
    """A phantom, and a latent that is the exact sum of two others."""
    draft.features.add("change score")
    draft.options |= {"identification": "marker", "kind": "sem"}
    before = draft.factor(0.0, count=1)
    after, change = draft.factor(before.values, count=1), draft.add("f", "latent", draft.noise())
    draft.write(f"{change} =~ 0; {after} ~ 1*{before} + 1*{change}; {after} ~~ 0*{after}; {change} ~~ NA*{change}")
    draft.regress(change, [], plain=[before])
    after.parents = [before, change]
    after.exact = after.items[0].exact = before.items[0].exact = True
    draft.options["orthogonal"] = True
    return [before]


def _feedback(draft):
    draft.features.add("feedback loop")
    instruments = [draft.covariate(kind="number") for _ in range(2)]
    first = draft.outcome("normal", instruments[0].values)
    signal = instruments[1].values + 0.3 * first.values
    second = draft.factor(signal) if draft.chance(0.4) else draft.outcome("normal", signal)
    draft.regress(first, instruments[:1], plain=[second])
    draft.regress(second, instruments[1:], plain=[first])
    if draft.has("residual covariance", 0.5):
        draft.write(f"{first} ~~ {second}")
    return [first, second]


def _vary_measurement(draft, factor, other):
    """At most one change to a factor's last indicator or its disturbance, which leaves it identified."""
    covariates = [one for one in draft.variables if one.kind in COVARIATES and one.predicts]
    last, spare = factor.items[-1], len(factor.items) > 3
    partner = factor.items[1] if spare else other.items[1] if other else None
    steady = last.kind == "normal" and all(last not in slope.items for slope in draft.slopes)
    fed = any(len(parent.items) > 2 for parent in factor.parents) and factor not in factor.ancestors()
    # Without a disturbance it would be collinear with its parents, were they to predict beside it.
    alone = all(one.parents == [factor] for one in draft.variables if factor in one.parents)
    if fed and alone and draft.identification != "standardized" and draft.wants("zero variances", 0.8):
        draft.features.add("zero disturbance")
        factor.exact = True
        draft.write(f"{factor} ~~ 0*{factor}")
    elif steady and draft.wants("zero variances", 0.5):
        partly = draft.has_vectors and draft.has("zero variance in one group", 0.4)
        draft.features.add("zero residual variance")
        last.exact = True
        draft.write(f"{last} ~~ {draft.in_first_group(0) if partly else '0*'}{last}")
        if covariates and draft.has("direct effect on an indicator", 0.5):
            draft.regress(last, [], plain=[draft.pick(*covariates)])
    elif partner and {last.kind, partner.kind} <= {"normal", "probit"} and draft.has("residual covariance", 0.25):
        draft.write(f"{last} ~~ {draft.pick('', '', '', '0.05*')}{partner}")
    elif covariates and draft.has("direct effect on an indicator", 0.15):
        draft.regress(last, [], plain=[draft.pick(*covariates)])
    elif spare and other and draft.identification != "effects" and draft.has("cross-loading", 0.5):
        draft.write(f"{other} =~ {last}")
        last.parents.append(other)
    elif draft.group_blocks and draft.identification != "effects" and draft.has("indicator in one group"):
        draft.first_group_only.append(draft.outcome("normal", factor.values))
        draft.first_group_only[-1].parents = [factor]
    elif steady and factor.items[1].kind == "normal" and draft.wants("constraints", 0.4):
        draft.features.add("tied variances")
        _, tied = draft.label("e")
        draft.write(f"{last} ~~ {tied}{last}; {factor.items[1]} ~~ {tied}{factor.items[1]}")
    elif last.categories > 2 and draft.n_groups == 1 and draft.has("fixed threshold", 0.3):
        draft.write(f"{last} | 0.1*t2")


def between_level(draft):
    draft.features.add("levels")
    within = [one for one in draft.variables if not one.between and one not in draft.first_group_only]
    outcomes, random = [one for one in within if one.is_outcome], list(draft.slopes)
    if factors := [one for one in within if len(one.items) > 2 and draft.chance(0.5)]:
        random.append(_between_factor(draft, factors[0].items))
        outcomes = [one for one in outcomes if one not in factors[0].items]
    chosen = [one for one in outcomes if draft.chance(0.4)][-2:]
    for outcome in chosen or (() if random else outcomes[-1:]):
        outcome.values = outcome.values + 0.5 * draft.noise(True)
        random.append(Variable(outcome.name, "normal", outcome.values, between=True))
        outcome.parents.append(random[-1])
    draft.between += [f"{one} ~~ NA*{one}" for one in random if not one.items or one in draft.slopes]
    predictors = [draft.covariate(between=True) for _ in range(draft.pick(0, 1, 1))]
    if draft.has("between-level factor", 0.25):
        predictors.append(draft.factor(0.0, between=True, count=3))
    if predictors and draft.has("between-level mediator", 0.25):
        mediator = draft.outcome(draft.family(), predictors[0].values, between=True)
        draft.regress(mediator, predictors[:1])
        predictors.append(mediator)
    plain = [one for one in within if one.parents and not one.parents[0].between and not one.exact]
    # A random coefficient that the moderator predicts would be the same product again.
    varying = {one for slope in draft.slopes for one in slope.items}
    moderated = [one for one in plain if one not in one.ancestors() and not varying & {one, one.parents[0]}]
    if predictors and moderated and draft.wants("products", 0.7) and draft.has("cross-level product"):
        target = draft.pick(*moderated)
        draft.write(f"{target} ~ {target.parents[0]}:{predictors[-1]}")
        target.parents.append(predictors[-1])
        draft.regress(draft.pick(*random), predictors)
    covariates = [one for one in within if one.kind in ("number", "binary") and one.predicts]
    if covariates and draft.has("split covariate", 0.45):
        covariates[0].values, covariates[0].split = covariates[0].values + 0.6 * draft.noise(True), True
        predictors.append(covariates[0])
    for variable in random:
        if predictors and not variable.parents and draft.chance(0.7):
            draft.regress(variable, predictors)
    if len(random) > 1 and draft.chance(0.5):
        draft.write(f"{random[0]} ~~ {random[1]}", between=True)
    if draft.has("between-level outcome", 0.2):
        draft.regress(draft.outcome(draft.family(), draft.noise(True), between=True), [], plain=random[-1:])


def _between_factor(draft, items):
    factor = draft.add("u", "latent", draft.noise(True), between=True)
    factor.items = items
    draft.measure(factor, items)
    for item in items:
        item.values = item.values + 0.5 * factor.values + 0.2 * draft.noise(True)
        if draft.wants("zero variances", 0.8) and draft.has("zero between-level variance"):
            draft.write(f"{item} ~~ 0*{item}", between=True)
    return factor
