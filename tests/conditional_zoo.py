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
        dataset = dataset.take(np.argsort(dataset.unit(model.spec.top_level), kind="stable")[:rows])
        expected, limit = oracle(dataset, 4 * draws), 0.03
    for program in programs:
        target = densities.target_of(model, program=program, dataset=dataset)
        found = densities.stan_log_likelihood(model, target, values, 0 if dataset is model.dataset else draws)
        assert np.ptp(found - expected) < limit < np.ptp(expected) / 3, (found, expected)


def departure(model, program, values=None):
    """The root mean square of the latents' gradient less a standard normal's."""
    target = densities.target_of(model, program=program)
    point, own = target.point(model._problem.starts if values is None else values), len(target.units)
    point[own:] = np.random.default_rng(0).standard_normal(len(point) - own)
    return np.sqrt(np.mean(np.square(target.engine.log_density_gradient(point)[1] + point)[own:]))
