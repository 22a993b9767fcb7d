"""Small models with many levels, lags or random variances, and checks of their conditional programs."""

import densities
import joint_density
import numpy as np
import pandas as pd

import semstan


def _outcomes(frame, rng):
    """Columns of every kind, in shuffled rows."""
    size = len(frame)
    shared = rng.normal(size=size)
    frame = frame.assign(x=rng.normal(1, 1, size), **{name: shared + rng.normal(size=size) for name in ("y", "z", "m")})
    ranks = {name: frame[source].rank(pct=True) for name, source in (("u", "y"), ("b", "z"))}
    frame = frame.assign(u=np.ceil(3 * ranks["u"]), b=(ranks["b"] > 0.5) * 1, c=rng.poisson(2, size))
    return frame.assign(gaps=frame.m.mask(np.arange(size) % 5 == 2)).sample(frac=1, random_state=0)


def nested(classes=(2, 1, 3, 2), rows=(2, 3)):
    """`classes` has the number in each school, and `rows` the sizes that classes take in turn."""
    rng, school = np.random.default_rng(0), np.repeat(np.arange(len(classes)), classes)
    of_row = np.repeat(np.arange(len(school)), np.resize(rows, len(school)))
    frame = pd.DataFrame({"school": school[of_row], "class": of_row, "rater": np.arange(len(of_row)) % 4})
    w, t, v = rng.normal(size=(3, len(school)))
    frame = frame.assign(w=w[of_row], t=t[of_row], v=v[frame.school], site=frame.school % 2)
    return _outcomes(frame, rng)


def blocks(*texts):
    return "\n".join(f"level: {number}\n{text}" for number, text in enumerate(texts, 1))


NESTED, CROSSED = {"cluster": "school/class"}, {"cluster": ["class", "rater"]}
FACTOR = "f =~ y + z + gaps"
LEVELS = {
    "slopes": (blocks('y ~ rv("s")*x', "y ~ w; s ~~ y", "y ~ v; s ~~ y"), NESTED),
    "crossed": (blocks("gaps ~ z; z ~ x", "gaps ~ w; z ~~ z", "gaps ~~ z"), CROSSED),
    "factors": (blocks(FACTOR, FACTOR, FACTOR), NESTED),
    "slope_of_classes": (blocks("y ~ t", 'y ~ rv("s")*w; t ~~ t', "y ~~ s; t ~~ t"), NESTED),
    "nested_and_crossed": (
        blocks('y ~ rv("s")*x', "y ~ w", "y ~~ y", "y ~~ s"),
        {"cluster": ["school/class", "rater"]},
    ),
    "groups": (blocks("gaps ~ x", "gaps ~~ gaps", "gaps ~~ gaps"), NESTED | {"group": "site"}),
    "ordinal": (blocks("u ~ x", "u ~~ u", "u ~~ u"), NESTED | {"families": {"u": "probit"}}),
    "binary": (blocks("b ~ x", "b ~~ b", "b ~~ b"), CROSSED | {"families": {"b": "logit"}}),
    "count": (blocks("c ~ x", "c ~~ c", "c ~~ c"), CROSSED | {"families": {"c": "poisson"}}),
}


def level_model(name, **more):
    text, options = LEVELS[name]
    return semstan.Model(text, nested(), **options | more)


def diary(lengths=(5, 1, 4, 6), skipped=(1, 7)):
    """Series of these lengths, without the `skipped` rows. Schools have two persons each."""
    rng, person = np.random.default_rng(0), np.repeat(np.arange(len(lengths)), lengths)
    day = np.concatenate([np.arange(length) + 3 * place for place, length in enumerate(lengths)])
    frame = pd.DataFrame({"person": person, "day": day, "school": person // 2, "site": person // 2 % 2})
    return _outcomes(frame.assign(w=rng.normal(size=len(lengths))[person]).drop(index=list(skipped)), rng)


ONE, MANY, PROBIT = {"time": "day"}, {"time": "day", "cluster": "person"}, {"families": {"u": "probit"}}
RANDOM_VAR = 'y ~ rv("yy")*lag(y) + lag(z); z ~ rv("zy")*lag(y) + lag(z); y ~~ z + rv("v")*y'
SERIES = {
    "one": ("gaps ~ lag(gaps)", ONE),
    "second_order": ("y ~ lag(y) + lag(y, 2); z ~ lag(y)", ONE),
    "vector": ("y + z ~ lag(y) + lag(z); y ~~ z", ONE),
    "two_groups": ("y ~ lag(y) + x", ONE | {"group": "site"}),
    "feedback": ("y ~ z + lag(y); z ~ 0.3*y + lag(z)", ONE),
    "centred": (blocks("y ~ lag(y) + w", "y ~~ y"), MANY),
    "factor": (blocks(FACTOR + "; f ~ lag(f) + lag(f, 2)", "y ~~ y; z ~~ z; gaps ~~ gaps"), MANY | {"group": "site"}),
    "residual": (blocks("y ~ x; residual(y) ~ lag(residual(y))", "y ~~ y"), MANY),
    "random": (blocks('y ~ rv("phi")*lag(y); y ~~ rv("v")*y', "y ~~ phi"), MANY),
    "random_vector": (blocks(RANDOM_VAR, "y ~~ y"), MANY),
    "random_covariate": (blocks('y ~ rv("phi")*lag(y) + x', "y ~~ y; phi ~ w"), MANY),
    "schools": (
        blocks('y ~ rv("phi")*lag(y)', "y ~~ y; phi ~~ phi", "y ~~ y; phi ~~ phi"),
        MANY | {"cluster": "school/person"},
    ),
    "ordinal_factor": (
        blocks('f =~ y + u + b; f ~ rv("phi")*lag(f)', "y ~~ y"),
        MANY | {"families": {"u": "probit", "b": "logit"}},
    ),
    "counted": ("f =~ c + z; f ~ lag(f); y ~ c", ONE | {"families": {"c": "poisson"}}),
    "latent_response": (blocks("u ~ lag(u)", "u ~~ u"), MANY | PROBIT),
    "product": ("f =~ y + z; f ~ lag(f); g =~ m + x; u ~ f:g + lag(f)", ONE | PROBIT),
    "variances": (blocks('f =~ y + z + m + x; f ~~ rv("v")*f; y ~~ m + rv("t")*y', "y ~~ v"), {"cluster": "person"}),
    "ordinal_variance": (blocks('u ~ x; u ~~ rv("v")*u', "u ~~ u; v ~ 0*1"), {"cluster": "person"} | PROBIT),
}


def series_model(name, **more):
    text, options = SERIES[name]
    frame = diary() if "cluster" in options else diary((9, 9) if "group" in options else (14,), (1, 6, 7))
    frame = frame if "cluster" in options else frame.assign(site=frame.person)
    return semstan.Model(text, frame, **options | more)


def conditional_model(name, **more):
    return (series_model if name in SERIES else level_model)(name, **more)


def conditional_programs(model):
    """The tuned one and the printed one."""
    problem = model._problem
    return [problem._program(list(densities.programs_of(model))[-1].plan, None, plain) for plain in (False, True)]


def agrees_with_the_oracle(model, rows=4, draws=1024):
    """Exactly where the model is normal, and else by importance sampling on a few rows."""
    programs, dataset = conditional_programs(model), model.dataset
    first = densities.target_of(model, program=programs[0])
    values = densities.nearby_values(model, first, distance=0.15, added_variance=0.1)

    def oracle(dataset, draws):
        return np.array([joint_density.log_likelihood(model.spec, one, dataset, draws) for one in values])

    expected, limit = oracle(dataset, 0), 1e-6
    if np.isnan(expected).any():
        keys = [dataset.unit(level) for level in model.spec.level_numbers]
        keys = keys if dataset.occasion is None else [dataset.occasion, *keys[1:]]
        dataset = dataset.take(np.lexsort(keys)[:rows])
        expected, limit = oracle(dataset, 4 * draws), 0.03
    for program in programs:
        target = densities.target_of(model, program=program, dataset=dataset)
        found = densities.stan_log_likelihood(model, target, values, 0 if dataset is model.dataset else draws)
        assert np.ptp(found - expected) < limit < np.ptp(expected) / 3, (found, expected)


def departure(model, program, among=slice(None)):
    """The root mean square of the latents' gradient less a standard normal's."""
    target = densities.target_of(model, program=program)
    point, own = target.point(model._problem.starts), len(target.units)
    point[own:] = np.random.default_rng(0).standard_normal(len(point) - own)
    return np.sqrt(np.mean(np.square(target.engine.log_density_gradient(point)[1] + point)[own:][among]))
