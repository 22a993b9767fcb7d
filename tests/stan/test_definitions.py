import numpy as np
import pytest
from densities import nearby_values, target_of
from made_up_fits import noise

import semstan
from semstan.ir.expressions import FUNCTIONS
from semstan.ir.values import defined

DATA = noise("x m y z").assign(x=lambda frame: frame.x + 3)
PATHS = "m ~ a*x + i*1\ny ~ b*m + 2*x + k*x\nm ~~ v*m\n"
# Each function inside and outside its domain, and at NaN.
ARGUMENTS = ("v/(1 + v)", "-2 - v", "log(-v)", "-2")
CALLS = [f"{name}_{k} := {name}({x})" for name in FUNCTIONS if name != "qnorm" for k, x in enumerate(ARGUMENTS)]
ARITHMETIC = """twice := 2*ab; ab := a*b; half := 1/2; fixed := 1/k; nested := a - (b - i)/(a*v) - -a^2
    least := min(a, b, 0.1); most := max(a, k); endless := a/0; tower := 2^v^a; none := 0/0; power := (-v)^0.5"""
MODELS = {
    "arithmetic": (PATHS + ARITHMETIC, {}, []),
    "functions": (PATHS + "\n".join(CALLS), {}, []),
    "long lists": (PATHS + f"most := max({'a, b, ' * 300}i); least := min(v, {'a, b, ' * 300}i)", {}, []),
    "correlation": ("m + y ~ x; m ~~ c*y; m ~~ v*m; slope := v/c", {}, []),
    "tied covariances": ("m ~~ c*y + c*z; y ~~ 0*z; d := 2*c", {}, []),
    "constraint": (PATHS + "y ~~ u*y; u == 2*v; a + b == 1; d := u/v + a/b", {}, []),
    "groups": ("m ~ c(a, b)*x + c(i, j)*1; y ~ x; "
               "m ~~ c(c, e)*y + c(v, u)*m; d := (a - b)/e + c*u + i/j", {"group": "g"}, []),
    "matrix": ("m + y + z ~ a*x; m ~~ c*y; d := c; e := d + a; f := a",
               {"priors": {"correlations": "lkj(2)"}}, ["d", "e"]),
    "unsafe": (PATHS + "q := qnorm(a); least := min(log(a), b); ab := a*b", {}, ["q", "least"]),
}  # fmt: skip


def generated(model):
    target = target_of(model)
    point = target.point(nearby_values(model, target)[0])
    return target.engine.constrain(point), defined(model.spec, target.values(point))


@pytest.mark.parametrize("case", MODELS)
def test_stan_computes_the_definitions_as_python_does(case):
    text, options, left_out = MODELS[case]
    model = semstan.Model(text, DATA, **options)
    stan, python = generated(model)
    assert [name for name in python if name not in stan] == left_out
    assert (f"defines as {', '.join(left_out)}" in model._problem.program.code) == bool(left_out)
    for name in set(python) - set(left_out):
        np.testing.assert_allclose(stan[name], python[name], rtol=1e-9, err_msg=name)


def test_a_definition_may_have_a_name_that_stan_or_the_program_uses():
    names = {"target": "target_v", "beta": "beta_v", "a.b": "a_b", "x_lupdf": "x_lupdf_v", "sum": "sum"}
    stan, python = generated(semstan.Model(PATHS + "\n".join(f"{n} := a + {k}" for k, n in enumerate(names)), DATA))
    for name, identifier in names.items():
        assert stan.get(identifier, stan.get(f"{identifier}_v")) == pytest.approx(python[name])


def test_an_undefined_definition_does_not_stop_a_fit():
    fit = semstan.fit("y ~ a*x; root := log(a); z := atanh(100*a); ab := 2*a", DATA, seed=1, chains=2, draws=100)
    assert 0 < np.isnan(fit.draws("root")).mean() < 1
    np.testing.assert_allclose(fit.draws("ab"), 2 * fit.draws("a"))
