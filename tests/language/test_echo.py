import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from random_models.strategies import damaged_models, models
from spec_helpers import CFA, FACTS, Facts, build

import semstan
from semstan.errors import SemstanError
from semstan.ir.values import complete
from semstan.language.echo import equations_of
from semstan.language.options import EQUALITY_WORDS, checked

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
GROUPS = {"group": "site"}
LEVELS = {"cluster": "id"}


def meaning(spec):
    """All that a table says, whatever the order of its rows and the numbers of its parameters."""
    keys = [(row.group, row.slot) for row in spec.rows]
    names = {number: min(keys[index] for index in holders) for number, holders in spec.holders.items()}
    # Constraints are compared by the values that they give at one point.
    point = {number: 0.3 + place / len(names) for place, number in enumerate(sorted(names, key=names.get))}
    rows = {
        key: (row.label, row.value, names.get(row.parameter), row.random, row.lower, row.upper, row.prior, row.hidden)
        for key, row in zip(keys, spec.rows, strict=True)
    }
    return (
        rows,
        dict(zip(keys, np.nan_to_num(complete(spec, point)).round(9), strict=True)),
        {key: row.start for key, row in zip(keys, spec.rows, strict=True)},
        [tuple(map(set, (level.latents, level.outcomes, level.covariates))) for level in spec.levels],
        {(frozenset(map(names.get, one.parameters)), one.sd) for one in spec.similar},
        (spec.groups, spec.definitions, spec.families, spec.categories, set(spec.absent), len(spec.inequalities)),
    )


def reads_back(text, facts=FACTS, **options):
    spec = build(text, facts, **options)
    assert meaning(build("\n".join(spec.equations), facts, **options)) == meaning(spec), "\n".join(spec.equations)


@st.composite
def other_options(draw):
    options = {"kind": draw(st.sampled_from([None, "sem", "growth", "lavaan"])), "orthogonal": draw(st.booleans())}
    if draw(st.booleans()):
        words = draw(st.lists(st.sampled_from(EQUALITY_WORDS), unique=True))
        options |= GROUPS | {"group_equal": words[1:], "group_similar": dict.fromkeys(words[:1], 0.1)}
    return options


def reads_back_if_accepted(model, more):
    options = model.options | more
    try:
        facts = None
        if "group" in more:
            spec = build(model.text, None, **model.options)
            options |= LEVELS if spec.multilevel else {}
            facts = Facts(columns=(*spec.observed, "site", "id"), sites=spec.groups or ("A", "B", "C", "D", "E"))
        build(model.text, facts, **options)
    except SemstanError:
        return
    reads_back(model.text, facts, **options)


@pytest.mark.parametrize("count", [40, pytest.param(400, marks=pytest.mark.slow)])
@pytest.mark.parametrize("texts", [models, damaged_models])
def test_the_echo_of_any_model_reads_back_as_that_model(texts, count):
    settings(seeded, max_examples=count)(given(texts(), other_options())(reads_back_if_accepted))()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('level: 1\ny ~ rv("s")*x\nlevel: 2\ny ~~ y', LEVELS),
        ("level: 1\ny1 + y2 ~ x", LEVELS),
        ("level: 1\ny ~ x + m + x2\nlevel: 2\ny ~ x + m + w1; m ~ w1", LEVELS),
        ("level: 1\ny ~ w1\nlevel: 2\ny ~ b*w1", LEVELS),
        ("level: 1\ny ~ x*sex\nlevel: 2\ny ~ sex", LEVELS),
        ('level: 1\ny ~ rv(c("s", NA))*c("", 0.5)*x\nlevel: 2\ny ~~ y', LEVELS | GROUPS),
        ("y ~ town*x + sex", {}),
        ('y ~ label("age")*x + label("x")*m + label("Sex")*x2', {}),
        ("y ~ age*x; age == 0.4", {}),
        ("f =~ x1 + x2 + x3; ghost =~ 0; ghost ~~ 1*ghost; f ~ 1/3*ghost", {}),
        ("f =~ NA*x1 + x2 + x3; f ~~ 1*f", {}),
        ("f =~ 1*x1 + x2 + x3; f ~~ NA*f", {"identification": "standardized"}),
        ("f =~ x1; x1 ~~ x1; y ~ f", {}),
        ("f =~ x1 + x2 + x3; f ~~ v*f; x1 ~~ a*x1; x2 ~~ a*x2", {}),
        ("y ~ x; m ~~ m; x1 ~ 1", {}),
        (CFA + "f ~~ 0*f", {}),
        ('f =~ x1 + a*x2 + b*x3 + equal("f =~ x2")*x4; a > 0; b == 2*a', GROUPS),
        ("f =~ x1 + x2 + x3; x1 ~ 1; .p2. == .p13.; d := .p3. - .p6.", GROUPS | {"group_equal": ["loadings"]}),
        ("group: 1\nf =~ x1 + x2 + x3\ngroup: 2\nf =~ x2 + x1 + x4", GROUPS | {"group_equal": ["intercepts"]}),
        ("group: 1\ny ~ m; m ~ x\ngroup: 2\ny ~ m + x", GROUPS),
        (CFA, GROUPS | {"group_equal": ["loadings", "intercepts"], "group_partial": ["x3 ~1", "f =~ x2"]}),
        (CFA, {"priors": {"loadings": "normal(1, 1)", "f ~~ g": "lkj(2)"}}),
        ("f =~ x1 + a*x2 + b*x3 + c*x4; a == b**2; c > sum(b, 0.1)", {}),
        ("f =~ NA*u1 + u2 + u3; f ~~ 1*f; u1 ~*~ 1*u1", {"ordered": True}),
        ("f =~ u1 + u2 + u3; u2 ~*~ c(1, NA)*u2", GROUPS | {"ordered": True, "group_equal": ["thresholds"]}),
        ("f =~ u1 + u2 + v1; u1 ~~ u1; u1 | 0*t1 + 1*t2; u1 ~ 1", {"ordered": True}),
    ],
)
def test_unusual_models_read_back(text, options):
    reads_back(text, Facts(cluster_level=("w1", "sex")), **options)


def test_without_data_the_echo_keeps_the_number_of_groups():
    reads_back("y ~ c(b, b, b)*x", None)


@pytest.mark.parametrize(
    "options", [{"kind": "growth"}, {"orthogonal": True}, {"identification": "standardized"}, {"kind": "lavaan"}]
)
def test_the_echo_spells_out_the_defaults_that_options_changed(options):
    spec = build(CFA + "f ~~ f; g ~~ g; x1 ~~ x1", **options)
    assert meaning(build("\n".join(spec.equations))) == meaning(spec)


def test_a_printed_model_reads_back_with_its_data_and_without_default_priors():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=["x1", "x2", "x3"]).assign(town=["a", "b b", "c"] * 20)
    model = semstan.Model("f =~ x1 + x2 + x3; f ~ town", frame, identification="standardized")
    printed = str(model).split("\n\n")[0].partition("\n")[2]
    assert printed.splitlines() == ["  f =~ NA*x1 + x2 + x3", "  f ~ `town_b b` + town_c", "  f ~~ 1*f"]
    assert semstan.Model(printed, frame, identification="standardized").stan_code == model.stan_code
    assert equations_of(model.spec, model.text, model.options) == model.spec.equations


def test_some_of_a_columns_dummies_are_not_enough():
    with pytest.raises(SemstanError, match="lacks town_c"):
        build("y ~ town_b")


def test_a_table_without_equations_gets_them_from_its_text():
    text, options = "level: 1\ny ~ b*x\nlevel: 2\ny ~~ y; b > 0", checked(**LEVELS)
    assert equations_of(build(text, **LEVELS), text, options) == build(text, **LEVELS).equations
