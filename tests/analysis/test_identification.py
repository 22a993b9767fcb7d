import numpy as np
import pytest
from spec_helpers import CFA, build, pointed_at

from semstan.analysis.identification.diagnosis import problem
from semstan.analysis.identification.modular import PRIME, echelon, times, total_effects
from semstan.analysis.identification.rank import GenericPoint
from semstan.ir.values import complete

TWO = "theta =~ x1 + x2"
ORDINAL = {"ordered": True}
LEVELS = {"cluster": "id"}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("f =~ x1 + x2 + x3", {}),
        ("f =~ a*x1 + a*x2", {}),
        (TWO + "; theta ~ age", {}),
        (TWO + "; g =~ x3 + x4", {}),
        (TWO, {"group": "site", "group_equal": ["loadings", "intercepts"]}),
        (TWO, {"group": "site", "group_similar": {"loadings": 0.1, "intercepts": 0.1}}),
        ("f =~ NA*x1 + a*x1 + b*x2 + c*x3; a + b + c == 3", {}),
        ("y1 ~ y2 + x1; y2 ~ y1 + x2; y1 ~~ y2", {}),
        ("f =~ x1 + x2 + x3; f ~~ 1e12*f; f =~ NA*x1", {}),
        ("i =~ 1*x1 + 1*x2 + 1*x3; s =~ 2001*x1 + 2002*x2 + 2003*x3", {"kind": "growth"}),
        ("f =~ v1 + v2 + v3", ORDINAL),
        ("f =~ u1 + u2 + u3; u1 | 0*t1 + 1*t2; u1 ~~ u1; f ~ 1", ORDINAL),
        ("y ~ x; m ~ y + x", {"families": {"y": "poisson"}}),
        ("f =~ y1 + y2 + y3", {"families": dict.fromkeys(["y1", "y2", "y3"], "negative_binomial")}),
        ("y ~ x + x:m + x:x", {}),
        (CFA + "p =~ y1 + y2 + y3; p ~ f:g; p ~~ 0*p", {}),
        ('level: 1\nf =~ y1 + rv("l")*y2 + y3\nlevel: 2\ny1 ~~ l', LEVELS),
        ("level: 1\nf =~ y1 + a*y2\nlevel: 2\nf =~ y1 + a*y2; y1 ~~ 0*y1; y2 ~~ 0*y2", LEVELS),
        (TWO, {"priors": {"loadings": "normal(1, 0.2)"}}),
        (CFA + "f ~ 1", {"priors": {"x1 ~1": "normal(500, 20)"}}),
        ("f =~ x1 + x2 + x3; x1 ~~ x2", {"priors": {"correlations": "beta(20, 20)"}}),
    ],
)
def test_identified(text, options):
    assert problem(build(text, **options)) is None


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (TWO, {}, "theta =~ a*x1 + a*x2), add a third indicator, or give a loading an informative prior"),
        (TWO, {"priors": {"loadings": "normal(0, 1000)"}}, "two indicators"),
        (TWO, {"priors": {"intercepts": "normal(0, 1)"}}, "two indicators"),
        (TWO + "; g =~ x3 + x4 + x5", {"orthogonal": True}, "theta has only two indicators"),
        (TWO, {"group": "site", "group_equal": ["loadings"]}, "theta =~ x2 [South]"),
        ("f =~ x1; x1 ~~ x1", {}, "one indicator"),
        (CFA + "f =~ NA*x1", {}, "f has no scale"),
        (CFA + "f =~ NA*x1", {"priors": {"f ~~ g": "normal(0.5, 0.01)"}}, "f has no scale"),
        (CFA + "g ~ 1", {}, "g has no origin"),
        (CFA + "ghost =~ 0; f ~ ghost", {}, "ghost has no scale"),
        ("y1 ~ y2 + x; y2 ~ y1 + x", {}, "more free parameters"),
        ("f =~ x1 + x2 + x3; x1 ~~ x2", {"priors": {"correlations": "lkj(1)"}}, "x1 ~~ x2"),
        ("i =~ 0.1*x1 + 0.2*x2 + 0.3*x3; s =~ 1*x1 + 2*x2 + 3*x3", {}, "i ~~ s"),
        ("f =~ u1 + u2", ORDINAL, "two indicators"),
        ("f =~ u1 + u2 + u3; u2 ~~ u2", ORDINAL, "latent response of u2 has no unit"),
        ("f =~ u1 + u2 + u3; u2 ~ 1", ORDINAL, "latent response of u2 has no origin"),
        ("f =~ u1 + u2 + u3; f ~ 1", ORDINAL, "f has no origin"),
        ("level: 1\ny ~ 1 + x\nlevel: 2\ny ~ 1", LEVELS, "y ~1 [within], y ~1 [between]"),
        ("level: 1\nfw =~ y1 + y2 + y3\nlevel: 2\nfb =~ y1 + y2", LEVELS, "fb has only two"),
        ('level: 1\nf =~ rv("l")*y1 + y2 + y3\nlevel: 2\ny1 ~ 1', LEVELS, "f has no scale"),
        ("f =~ x1 + x2 + x3; x1 ~~ 0*x1; x2 ~~ 0*x2", {}, "no variance in x1, x2"),
        ("y1 ~ 2*y2; y2 ~ 0.5*y1", {}, "no solution"),
    ],
)
def test_not_identified(text, options, words):
    assert words in str(problem(build(text, **options)))


def test_only_the_parameters_involved_are_named_and_the_caret_is_on_them():
    message = str(problem(build(CFA + "g =~ NA*x4")))
    assert "cannot determine g =~ x4, g =~ x5, g =~ x6, g ~~ g, f ~~ g." in message
    assert pointed_at(message) == "x4"


def test_large_models():
    def factors(count, size):
        return "\n".join(f"f{j} =~ " + " + ".join(f"y{j}_{i}" for i in range(size)) for j in range(count))

    assert problem(build(factors(10, 10), None)) is None
    assert "f7 has no scale" in str(problem(build(factors(10, 10) + "\nf7 =~ NA*y7_0", None)))


def moments(spec, values):
    """What the data can show of a one-level model without covariates, written out directly."""
    names, found = spec.levels[0].modelled, []
    size = len(spec.levels[0].outcomes)
    for group in range(spec.n_groups):
        paths, cov, mean = np.zeros((len(names),) * 2), np.zeros((len(names),) * 2), np.zeros(len(names))
        own = [(row, value) for row, value in zip(spec.rows, values, strict=True) if row.group == group]
        for row, value in own:
            at = names.index(row.outcome.name)
            if row.is_coefficient:
                paths[at, names.index(row.predictors[0])] = value
            elif row.op == "~~":
                cov[at, names.index(row.rhs)] = cov[names.index(row.rhs), at] = value
            elif row.op == "~1":
                mean[at] = value
        total = np.linalg.inv(np.eye(len(names)) - paths)[:size]
        cov, mean = total @ cov @ total.T, total @ mean
        ordinal = np.isin(names[:size], list(spec.categories))
        sd = np.where(ordinal, np.sqrt(cov.diagonal()), 1)
        cuts = [(v - mean[names.index(row.lhs)]) / sd[names.index(row.lhs)] for row, v in own if row.is_threshold]
        found += [*(cov / np.outer(sd, sd)).ravel(), *mean[~ordinal], *cuts]
    return np.array(found)


@pytest.mark.parametrize("seed", range(40))
def test_the_null_space_are_those_of_a_numerical_jacobian(seed):
    rng = np.random.default_rng(seed)
    extras = ["f =~ NA*x1", "f ~ 1", "g ~ f", "f ~ g", "f =~ u2", "g =~ x2", "x1 ~~ x2", "x2 ~~ u1", "u1 ~~ u2"]
    extras += ["u1 ~~ u1", "u2 ~ 1", "x2 ~ x1", "f ~~ 0*g", "u1 | 0*t1", "f =~ a*x2; g =~ b*u2; a == 2*b"]
    equal = [word for word in ("loadings", "intercepts", "thresholds") if rng.random() < 0.6]
    text = "f =~ x1 + x2 + x3; g =~ u1 + u2;" + ";".join(rng.choice(extras, 3, replace=False))
    spec = build(text, ordered=["u1", "u2"], group="site", group_equal=equal)
    free = [n for n in spec.holders if all(n != one.parameter for one in spec.constraints)]
    point = np.array([rng.uniform(0.2, 0.6) + spec.rows[spec.holders[n][0]].is_variance for n in free])

    def at(point):
        return moments(spec, complete(spec, dict(zip(free, point, strict=True))))

    jacobian = np.array([at(point + step) - at(point - step) for step in 1e-5 * np.eye(len(free))]) / 2e-5
    found = GenericPoint(spec, seed=1).null_space()
    assert found.dimension == len(free) - np.linalg.matrix_rank(jacobian, tol=1e-7)


def test_modular_algebra():
    rng = np.random.default_rng(0)
    matrix = times(rng.integers(PRIME, size=(30, 12)), rng.integers(PRIME, size=(12, 20)))
    found = echelon(matrix)
    null = found.solved(rng.integers(1, PRIME, size=20))
    assert len(found.pivots) == 12 and null.any() and not times(matrix, null).any()
    paths = rng.integers(PRIME, size=(9, 9))
    assert (times(total_effects(paths), (np.eye(9, dtype=int) - paths) % PRIME) == np.eye(9)).all()
