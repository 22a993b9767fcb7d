"""Every program of a moderated model, and NumPy's likelihood, against an oracle that shares no code with them."""

import numpy as np
import pytest
from densities import nearby_values, stan_log_likelihood, target_of
from moderated_rows import log_likelihood, survey, table_at

import semstan
from semstan.numerics.likelihood import pointwise

DATA = survey()
HOLES = DATA.assign(
    y2=DATA.y2.mask(DATA.index % 5 == 0), y4=DATA.y4.mask(DATA.index % 7 == 0), u2=DATA.u2.mask(DATA.index % 6 == 0)
)
SKIPPED = HOLES.assign(t1=0.0, t2=DATA.t2.mask(HOLES.y2.isna()), t4=DATA.t4.mask(HOLES.y4.isna()))
FACTORS = "f =~ y1 + l2*y2 + y3; h =~ y4 + y5 + y6; f ~~ vf*f + r*h; y2 ~~ e*y2; y5 ~~ e*y5; y3 ~ i3*1;"
GROWTH = "i =~ 1*y1 + 1*y2 + 1*y3 + 1*y4; s =~ data(t1)*y1 + data(t2)*y2 + data(t3)*y3 + data(t4)*y4;"
LIKERT = "f =~ u1 + l2*u2 + u3; u2 | a*t1 + b*t2; f ~~ vf*f; f ~ age; l2 + a + b + vf :~ age; a :~ x"
PROBIT = dict.fromkeys(["u1", "u2", "u3"], "probit")
MIXED = {"b1": "logit", "b2": "logit", "k": "poisson"}
slow = pytest.mark.slow


def case(name, text, data=DATA, marks=(), **options):
    return pytest.param(text, data, options, id=name, marks=marks)


CASES = [
    case("everything", FACTORS + "l2 + vf + r + e :~ age; i3 :~ site + x:age; y2 ~~ c*y4; c :~ x", HOLES),
    case("skipped waves", GROWTH, SKIPPED, kind="growth", marks=slow),
    case("Likert", LIKERT, HOLES, families=PROBIT, marks=slow),
    case("fixed variance", FACTORS + "l2 + vf + r :~ age", identification="standardized", marks=slow),
    case("groups", FACTORS + "l2 + vf + r :~ age; e :~ c(b1, b2)*x; y1 ~~ c(p, q)*y1; q :~ age", group="g", marks=slow),
    case("paths", "y1 ~ a*y2 + x; y2 ~ x; y2 ~~ w*y2; y1 ~~ data(v)*y1; a + w :~ age", HOLES, marks=slow),
    case("three", "y1 ~~ a*y2 + y3; y2 ~~ 0*y3 + b*y3; y3 ~~ w*y3; a + b + w :~ x", HOLES, marks=slow),
    case("latent with observed", "f =~ y1 + y2 + y3; f ~~ r*y4; y4 ~~ w*y4; r + w :~ age", marks=slow),
    case("growth variance", GROWTH + "s ~~ w*s; w :~ x; i ~ m*1; m :~ x", SKIPPED, kind="growth", marks=slow),
    case(
        "mixed items",
        "f =~ y1 + b1 + b2 + lk*k; b1 | a*t1; b2 ~~ 1*b2 + w*b2; y1 ~~ e*y1; f ~~ vf*f; a + w + e + lk + vf :~ age",
        families=MIXED,
        marks=slow,
    ),
]


@pytest.mark.parametrize(("text", "data", "options"), CASES)
def test_every_likelihood_is_the_oracles(text, data, options):
    families = options.get("families")
    model = semstan.Model(text, data, **options)
    assert len(model.dataset) == len(data)
    values = nearby_values(model, target_of(model), count=2, distance=0.1)
    expected = np.array([log_likelihood(table_at(model, one), data, families) for one in values])
    assert pointwise(model.spec, values, model.dataset, 1e-7).value.sum(axis=1) == pytest.approx(expected, abs=1e-4)
    conditional = semstan.Model(text, data, form="conditional", **options)._problem
    for program in [*model._problem.programs(), model._problem.plain, conditional.program, conditional.plain]:
        found = stan_log_likelihood(model, target_of(model, program=program), values, 256 if families else 0)
        assert np.diff(found) == pytest.approx(np.diff(expected), abs=0.03 if families else 1e-4)
