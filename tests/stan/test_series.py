"""The density of series given their effects, against one dense multivariate normal for each."""

import densities
import numpy as np
import pytest
from dense_series import Dense, diary, read, some_values

import semstan
from semstan.engines.interface import BoundProgram
from semstan.engines.stanli_engine import StanliEngine
from semstan.inference.problem import Problem
from semstan.inference.target import Target
from semstan.language.options import checked
from semstan.numerics.likelihood import log_likelihood
from semstan.planning.plan import Plan
from semstan.planning.series import Dynamics
from semstan.stan.algebra import ONE, total, vector
from semstan.stan.code import Block, Code, lines
from semstan.stan.columns import Columns
from semstan.stan.expressions import Name
from semstan.stan.likelihoods.choice import tuned_cells
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.program import Program
from semstan.stan.series.density import Series
from semstan.stan.types import Variable, stan_type

slow = pytest.mark.slow
FACTOR = "f =~ y + z + u\n"
SINGLE = {
    "ar1": "y ~ lag(y)",
    "third lag": "y ~ lag(y) + lag(y, 3)",
    "var": "y + z ~ lag(y) + lag(z); y ~~ z",
    "three variables": "y + z + u ~ lag(y) + lag(z) + lag(u)",
    "unequal orders": "y ~ lag(y, 2) + lag(z); z ~ lag(z) + y",
    "never lagged": "y ~ lag(y); z ~ lag(y) + x; u ~ z + y + x:day",
    "mediators": "y ~ lag(y); z ~ y + x; u ~ z",
    "feedback": "y ~ lag(y) + z; z ~ lag(z) + y",
    "static feedback": "y ~ lag(y); z ~ u + y; u ~ z + x",
    "trend": "y ~ lag(y) + lag(y, 2) + day + day:day",
    "covariate": "y ~ lag(y) + x + lag(x)",
    "lagged residual": "y ~ x + day; residual(y) ~ lag(residual(y))",
    "both lags": "y ~ lag(y) + day; residual(y) ~ lag(residual(y))",
    "moving average": "y ~ lag(y) + lag(residual(y))",
    "factor": FACTOR + "f ~ lag(f)",
    "factor of order two": FACTOR + "f ~ lag(f) + lag(f, 2) + day; z ~~ u; z ~ x",
    "factor with lagged residuals": FACTOR + "f ~ lag(f); residual(y) ~ lag(residual(y))",
    "lagged factor around a trend": FACTOR + "f ~ day; residual(f) ~ lag(residual(f)); v ~ lag(f)",
    "static factor": FACTOR + "f ~ v; v ~ lag(v)",
    "factor of a lag": FACTOR + "f ~ lag(v); v ~ lag(v)",
    "two factors": "f =~ y + z; g =~ u + v; f + g ~ lag(f) + lag(g)",
    "measurement error": "f =~ 1*y; y ~~ e*y; f ~ lag(f)",
}
MANY = {
    "random ar1": 'y ~ rv("a")*lag(y); y ~~ rv("b")*y',
    "means": "y + z ~ lag(y) + lag(z); y ~~ z",
    "nine effects": 'y ~ rv("a")*lag(y) + rv("b")*lag(z); z ~ rv("c")*lag(y) + rv("d")*lag(z)\n'
    'k =~ 1*y + 1*z; k ~~ rv("e")*k; y ~~ rv("g")*y; z ~~ rv("h")*z; y ~~ 0*z',
    "constant correlation": 'y ~ lag(y) + lag(z); z ~ rv("a")*lag(z); y ~~ rv("b")*y; y ~~ z',
    "random trend": 'y ~ lag(y) + rv("a")*day',
    "random order three": 'y ~ rv("a")*lag(y) + rv("b")*lag(y, 3) + rv("c")*day',
    "random slope of a covariate": 'y ~ rv("a")*lag(y) + rv("b")*x',
    "random slope and lagged residual": 'y ~ rv("a")*x + day; residual(y) ~ rv("b")*lag(residual(y))',
    "random path": 'y ~ lag(y); z ~ rv("a")*y + lag(z)',
    "random factor": FACTOR + 'f ~ rv("a")*lag(f)',
    "random loading": 'f =~ y + rv("a")*z + u; f ~ lag(f); u ~~ rv("b")*u',
    "variance alone": 'y ~ rv("a")*x; y ~~ rv("b")*y',
    "variance of a factor alone": FACTOR + 'f ~~ rv("a")*f; f ~ x',
}
QUICK = {"trend", "lagged residual", "factor", "nine effects"}


def cases(models):
    return [pytest.param(text, id=name, marks=() if name in QUICK else slow) for name, text in models.items()]


class AtEffects(Likelihood):
    """Every effect is data. Those that enter linearly are put in before or after the states are integrated out."""

    def __init__(self, cells, effects, before):
        super().__init__(cells, Plan("series", ""))
        dynamics, self.effects, statements = Dynamics(cells.structure), effects, []
        assert dynamics.suits
        values = {node: vector(Name(f"effect_{node.name}")) for node in (*dynamics.nonlinear, *dynamics.linear)}
        given = {node: value for node, value in values.items() if before or node in dynamics.nonlinear}
        self.series, values[None] = Series(Columns(cells, "J"), given), ONE
        form = self.series.form(statements)
        density = total(values[a] * values[b] * entry * -0.5 for a, b, entry in form.products()).summed("J")
        declared = [Variable(stan_type("int"), Name("J"))]
        declared += [Variable(stan_type("vector", "J"), Name(f"effect_{name}")) for name in effects]
        model = lines([*statements, Code(("target += ", density, ";"))])
        data = lines(Code((one, ";")) for one in declared)
        self.code = Code((Block("data", data), self.series.code(), Block("model", model)))

    def data(self, rows, adaptation, nodes):
        person = rows.cluster if rows.spec.multilevel else np.zeros(len(rows), dtype=np.intp)
        effects = {f"effect_{name}": values for name, values in self.effects.items()}
        return {"J": person.max() + 1} | effects | self.series.data(rows, person)


def target_at(text, frame, values=None, before=False, effects=None, **options):
    spec, dataset, values = read(text, frame, values, **options)
    problem = Problem.of(spec, checked(**options), (dataset,))
    rng, persons = np.random.default_rng(1), dataset.series.max() + 1
    drawn = {
        node.name: rng.uniform(-0.3, 0.3, persons)
        for node in problem.structure.inherited
        if node in problem.structure.system
    }
    effects = drawn | (effects or {})
    cells = tuned_cells(Plan("series", ""), problem.structure, problem.options)
    program = Program(AtEffects(cells, effects, before), problem.scaled, Code())
    return Target(program, dataset, problem.typical), problem, values, effects


def in_stan(target, problem, values):
    """With the constant that the program leaves out."""
    point, dataset = target.point(values), problem.datasets[0]
    prior = target.program.prior_alone
    rest = StanliEngine(BoundProgram(prior.code, prior.data(None, problem.typical), [])).log_density_gradient(point)[0]
    seen = np.isfinite(dataset.columns(problem.spec.level(1).outcomes)).sum()
    return target.density([point])[0] - rest - seen * np.log(2 * np.pi) / 2


def dense(problem, values, effects):
    dataset = problem.datasets[0]
    each = (
        (np.flatnonzero(dataset.series == j), {n: own[j] for n, own in effects.items()}) for j in set(dataset.series)
    )
    return sum(Dense(problem.spec, values, dataset, rows, above).log_density() for rows, above in each)


def assert_agree(text, frame, **options):
    target, problem, values, effects = target_at(text, frame, **options)
    assert in_stan(target, problem, values) == pytest.approx(dense(problem, values, effects), abs=1e-4, rel=1e-7)


@pytest.mark.parametrize("text", cases(SINGLE))
def test_a_single_series_with_gaps_and_missing_values(text):
    frame = diary("y z u v", persons=1, days=40, missing=0.4)
    assert_agree(text, frame[~frame.day.between(20, 26)], time="day")


@pytest.mark.parametrize("text", cases(MANY))
def test_many_series_given_their_effects(text, before=False):
    frame, time = diary("y z u", days=20, missing=0.4), {"time": "day"} if "lag" in text else {}
    split = "; ".join(f"{name} ~~ {name}" for name in "yzu" if name in text.replace("residual", ""))
    assert_agree(f"level: 1\n{text}\nlevel: 2\n{split}", frame, before=before, cluster="id", **time)


@slow
@pytest.mark.parametrize("name", ["nine effects", "random trend", "random slope and lagged residual"])
def test_linear_effects_may_be_given_too(name):
    test_many_series_given_their_effects(MANY[name], before=True)


def test_indicators_that_are_observed_together():
    text = 'f =~ y + rv("a")*z + u; f ~ rv("b")*lag(f)'
    frame = diary("y z u", days=20, missing=0.4).dropna()
    assert_agree(f"level: 1\n{text}\nlevel: 2\ny ~~ z + u", frame, cluster="id", time="day")


@slow
@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("y ~ lag(y) + day", {"y ~ lag(y)": 1.05}),
        ("y + z ~ lag(y) + lag(z)", {"y ~ lag(y)": 0.9, "y ~ lag(z)": -0.7, "z ~ lag(y)": 0.7, "z ~ lag(z)": 0.6}),
        ("y ~ lag(y) + lag(y, 2) + x; z ~ lag(y)", {"y ~ lag(y)": 0.8}),
    ],
)
def test_a_series_that_is_not_stationary_starts_as_in_numpy(text, values):
    frame = diary("y z", persons=1).assign(y=lambda frame: frame.y + 3)
    target, problem, values, _ = target_at(text, frame, values, time="day")
    dataset, spec = problem.datasets[0], problem.spec
    found = in_stan(target, problem, values) - covariates_part(problem, values)
    assert found == pytest.approx(log_likelihood(spec, values, dataset).value, abs=1e-4)


def covariates_part(problem, values):
    """NumPy's likelihood is conditional on the covariates, and Stan's has their own model."""
    if "x" not in problem.spec.level(1).outcomes:
        return 0
    dataset = problem.datasets[0]
    whole = Dense(problem.spec, values, dataset, np.arange(len(dataset)))
    return whole.log_density(np.intersect1d(whole.seen, whole.cells("x")))


def test_values_and_dates_far_from_zero_cost_no_digits():
    text, frame = "y ~ lag(y) + day; z ~ y + day", diary("y z", persons=1)
    values = {"y ~ lag(y)": 0.5, "y ~ day": 0.25, "z ~ y": 0.5, "z ~ day": 0.25, "y ~1": 0, "z ~1": 0}
    moved = values | {"y ~1": 5e6 - 2.5e5, "z ~1": 5e6 - 2.5e5}
    far = frame.assign(y=frame.y + 1e7, z=frame.z + 1e7, day=frame.day + 10**6)
    near, distant = (in_stan(*target_at(text, *one, time="day")[:3]) for one in ((frame, values), (far, moved)))
    assert distant == pytest.approx(near, abs=1e-4)


def test_a_long_gap_takes_few_powers_and_no_unknowns():
    frame = diary("y", persons=1, missing=0)
    later = frame.assign(day=frame.day + 10**4 * (frame.day > 15))
    target, problem, values, _ = target_at("y ~ lag(y)", later, time="day")
    assert target.data["n_powers"] < 30 and target.data["n_by"] == 1
    halves = read("y ~ lag(y)", frame, time="day")[1]
    parts = (np.flatnonzero((frame.day > 15) == late) for late in (False, True))
    expected = sum(Dense(problem.spec, values, halves, rows).log_density() for rows in parts)
    assert in_stan(target, problem, values) == pytest.approx(expected, abs=1e-6)


@slow
def test_each_group_has_a_series_of_its_own():
    frame = diary("y z", persons=2, missing=0.3)
    model = semstan.Model("f =~ y + z; f ~ lag(f) + day", frame[frame.day < 20 + frame.id], time="day", group="id")
    target = densities.target_of(model)
    values = np.array([some_values(model.spec), some_values(model.spec, {"f ~ lag(f)": 0.5})])
    series = [np.flatnonzero(model.dataset.group == group) for group in range(2)]
    expected = [sum(Dense(model.spec, one, model.dataset, rows).log_density() for rows in series) for one in values]
    assert model.plan.method == "series" and "sums of products" in repr(model.plan)
    assert np.ptp(densities.stan_log_likelihood(model, target, values) - expected) < 1e-6
