import numpy as np
import pandas as pd
import pytest
from prepared import by_name, holzinger, prepared
from scipy.special import ndtr

from semstan import SemstanError
from semstan.analysis.scales import row_units, variable_scales
from semstan.analysis.starts.values import start_values
from semstan.data.covariates import with_covariate_model
from semstan.ir.equations import equations
from semstan.ir.matrices import linear_system
from semstan.ir.table import Node

VERBAL = "f =~ x4 + x5 + x6"
THREE = "a =~ x1 + x2 + x3\nb =~ x4 + x5 + x6\nc =~ x7 + x8 + x9\n"
GROWTH = "i =~ 1*t0 + 1*t1 + 1*t2 + 1*t3\n"
BOUNDED_PRIORS = THREE + 'a ~~ prior("uniform(-0.5, -0.2)")*b\nx1 ~~ prior("uniform(3, 4)[prec]")*x1'
STANDARDIZED = {"identification": "standardized"}
ITEMS = {"ordered": ["u4", "u5", "u6"]}


@pytest.fixture(scope="module")
def frame():
    rng, frame = np.random.default_rng(1), holzinger()
    room = np.arange(len(frame)) % 30
    level, slope = rng.normal(10, 2, len(frame)), rng.normal(3, 1, len(frame))
    return frame.assign(
        **{f"u{item}": pd.qcut(frame[f"x{item}"], [0, 0.1, 0.5, 0.8, 1], labels=False) for item in (4, 5, 6)},
        **{f"t{time}": level + slope * time + rng.normal(size=len(frame)) for time in range(4)},
        visits=rng.poisson(np.exp(1 + 0.3 * frame.x4)),
        room=room,
        w=np.sin(room),
        y=2 * frame.x1 + 3 * np.sin(room) + rng.normal(size=30)[room] + rng.normal(size=len(frame)),
        year=frame.ageyr + 2000,
        patchy=frame.x9.mask(room == 0),
    )


def starts(model, frame, **options):
    spec, dataset = prepared(model, frame, **options)
    return by_name(spec, start_values(spec, dataset))


# Models in which x4 has no fixed value or tie in its own units, so that it can be rescaled alone.
UNIT_FREE = [
    (THREE, {}),
    (THREE, STANDARDIZED),
    (THREE + "g =~ b + a + c", {}),
    (THREE + "g =~ x1 + x2 + x3 + x4 + x5 + x6 + x7 + x8 + x9", STANDARDIZED | {"orthogonal": True}),
    (THREE + "a =~ x9\nc ~ a + b + a:b + year", {}),
    (THREE + "x1 ~~ x4\nx4 ~~ x7\nx7 ~~ x2\nx2 ~~ x1", {}),
    (THREE, {"group": "school", "group_equal": ["loadings", "intercepts"]}),
    (THREE, STANDARDIZED | {"group": "school", "group_equal": ["loadings"]}),
    (VERBAL + "\nphantom =~ 0\nphantom ~~ 1*phantom\nf + x1 ~ phantom", {}),
    ("x4 ~ x5 + x1\nx5 ~ x4 + x7\nx4 ~~ x5", {}),
    ("x5 ~ x4 + patchy + school", {}),
    ("f =~ x4 + u5 + visits + x6", {"ordered": ["u5"], "families": {"visits": "negative_binomial", "x6": "student_t"}}),
    ("u5 ~ x4\nvisits ~ u5\nx6 ~ visits", {"ordered": ["u5"], "link": "logit", "families": {"visits": "poisson"}}),
    (f"level: 1\n{VERBAL}\ny ~ f + patchy\nlevel: 2\n{VERBAL}\ny ~ f + w", {"cluster": "room"}),
    ('level: 1\ny ~ rv("s")*x4 + x1 + x1:w\nlevel: 2\ny + s ~ w', {"cluster": "room"}),
    ('level: 1\nf =~ x4 + rv("l")*x5 + u6\nlevel: 2\nx5 ~~ l\nu6 ~~ u6', {"cluster": "room", "ordered": ["u6"]}),
]
RESTRICTED = [
    (THREE, {"identification": "effects"}),
    (THREE, {"identification": "effects", "group": "school", "group_equal": ["loadings", "intercepts"]}),
    (THREE, {"group": "school", "group_similar": {"loadings": 0.05}}),
    (GROWTH + "s =~ 0*t0 + 1*t1 + 2*t2 + 3*t3\ni + s ~ year", {"kind": "growth"}),
    (THREE + "x1 ~~ 1.2*x4\nx4 ~~ -1.5*x7", {}),
    (THREE + "a ~~ 0.9*b\nb ~~ 0.9*c", STANDARDIZED),
    (BOUNDED_PRIORS, {}),
    ("f =~ x4 + p*x5 + q*x6 + upper(0)*x1\np == 3*q - 1\np > 4\nx4 ~~ lower(5)*x4", {}),
    ("f =~ x4 + start(-2)*x5 + x6\nx4 ~ start(9)*1\nx5 ~~ start(0.9)*x6\nf =~ x1", {}),
    ("f =~ u4 + u5 + u6\nu4 | 3*t2\nu5 | -0.01*t1 + 0.01*t3\nu6 | start(-4)*t3", ITEMS),
    ("f =~ u4 + u5 + u6\nu4 | k*t1\nu5 | k*t3", ITEMS | {"link": "logit"}),
    ("f =~ u4 + u5 + u6", ITEMS | {"group": "school", "group_equal": ["loadings", "thresholds"]}),
    ("f =~ x4 + x5 + x6\ncomposite =~ f + x9\ncomposite ~ x1 + x2\ncomposite ~~ 0*composite", {}),
    ("d =~ 1*t1\nt1 ~ 1*t0\nt1 ~~ 0*t1\nt1 ~ 0*1\nd ~ 1 + t0", {}),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("with_data", [True, False])
@pytest.mark.parametrize(("model", "options"), UNIT_FREE + RESTRICTED)
def test_starts_meet_every_restriction(frame, model, options, with_data):
    spec, dataset = prepared(model, frame, **options)
    spec = with_covariate_model(spec, dataset)
    values = start_values(spec, dataset if with_data else None)
    for row, value in zip(spec.rows, values, strict=True):
        assert row.lower < value < row.upper if row.free else value == row.value
        assert row.start is None or not row.free or value == row.start
        assert not (row.free and row.is_variance) or value > 0
    parameters = {parameter: values[rows[0]] for parameter, rows in spec.holders.items()}
    assert all((values[rows] == parameters[parameter]).all() for parameter, rows in spec.holders.items())
    for constraint in spec.constraints:
        others = sum(weight * parameters[parameter] for parameter, weight in constraint.weights)
        assert parameters[constraint.parameter] == pytest.approx(constraint.constant + others)
    for system in (equations(spec, group) for group in range(spec.n_groups)):
        assert all((np.diff(values[equation.thresholds]) > 0).all() for equation in system.values())
        for linear in (linear_system(system, values, level + 1) for level in range(len(spec.levels))):
            varying = np.flatnonzero(linear.residual_cov.diagonal())
            assert np.linalg.eigvalsh(linear.residual_cov[np.ix_(varying, varying)])[0] > 0
            assert np.abs(np.linalg.eigvals(linear.paths)).max() < 1


@pytest.mark.parametrize(("factor", "shift"), [(100, 500), (1e-3, 0)])
@pytest.mark.parametrize(("model", "options"), UNIT_FREE)
def test_standardized_starts_do_not_depend_on_a_columns_units(frame, model, options, factor, shift):
    found = []
    for data in (frame, frame.assign(x4=factor * frame.x4 + shift)):
        spec, dataset = prepared(model, data, **options)
        spec = with_covariate_model(spec, dataset)
        standardized = start_values(spec, dataset) / row_units(spec, variable_scales(spec, dataset), {})
        found.append(standardized[[not shift or row.op not in ("~1", "|") for row in spec.rows]])
    np.testing.assert_allclose(*found, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (THREE + "a ~ year + b", {}),
        (THREE, {"identification": "effects"}),
        ("x4 ~ x5 + year\nx5 ~ x4 + x7", {}),
        ("f =~ x4 + x5 + x6\nx4 ~ 0*1\nf ~ 1 + year", {}),
    ],
)
def test_starts_reproduce_the_sample_means(frame, model, options):
    spec, dataset = prepared(model, frame, **options)
    linear = linear_system(equations(spec), start_values(spec, dataset))
    inputs = np.array([frame[node.name].mean() for (node,) in linear.regressors])
    means = dict(zip(linear.nodes, linear.mean + linear.effects @ inputs, strict=True))
    for name in spec.levels[0].outcomes:
        assert means[Node(name)] == pytest.approx(frame[name].mean(), rel=1e-7)


def test_a_regression_starts_at_least_squares(frame):
    weights, (squares,), *_ = np.linalg.lstsq(np.c_[np.ones(301), frame.x1, frame.year], frame.x4)
    found = starts("x4 ~ x1 + year", frame)
    assert [found[name] for name in ("x4 ~1", "x4 ~ x1", "x4 ~ year", "x4 ~~ x4")] == pytest.approx(
        [*weights, squares / 301]
    )


@pytest.mark.parametrize("marker", [1, -1, 0.2])
@pytest.mark.parametrize("keyed", [1, -1])
def test_loadings_follow_the_markers_sign_and_size(frame, marker, keyed):
    data = frame.assign(x4=keyed * frame.x4)
    cov = data[["x4", "x5", "x6"]].cov().to_numpy()
    found = starts(f"f =~ {marker}*x4 + x5 + x6", data)
    assert found["f =~ x5"] == pytest.approx(marker * cov[1, 2] / cov[0, 2], rel=0.03)
    assert found["f ~~ f"] == pytest.approx(cov[0, 1] * cov[0, 2] / cov[1, 2] / marker**2, rel=0.05)


def test_a_weak_reversed_marker_turns_the_other_loadings_round(frame):
    noise = np.random.default_rng(3).normal(size=301)
    found = starts("f =~ weak + x4 + x5 + x6", frame.assign(weak=noise - 0.15 * frame.x4))
    assert all(-10 < found[f"f =~ x{item}"] < -3 for item in (4, 5, 6))


def test_the_first_loading_is_positive_and_all_that_is_attached_follows(frame):
    found = starts(THREE, frame.assign(x4=-frame.x4), **STANDARDIZED)
    assert found["b =~ x4"] > 0 > max(found["b =~ x5"], found["a ~~ b"], found["b ~~ c"])


def test_factors_with_equal_loadings_share_a_direction(frame):
    data = frame.assign(z4=-frame.x4 + frame.x1, z5=-frame.x5 + frame.x2 / 3, z6=-frame.x6 + frame.x3 / 3)
    found = starts("f =~ x4 + p*x5 + q*x6\ng =~ NA*z4 + p*z5 + q*z6", data)
    assert found["f =~ x5"] == pytest.approx(1.13, abs=0.1) and found["f ~~ g"] < 0


def test_narrow_priors_on_cross_loadings_leave_each_factor_its_own_items(frame):
    minor = 'prior("normal(0, 0.05)")*'
    found = starts(f"a =~ x1 + x2 + x3 + {minor}x4 + {minor}x5\nb =~ x4 + x5 + x6 + {minor}x1", frame)
    assert found["a =~ x4"] == 0 and found["b =~ x5"] == pytest.approx(1.13, abs=0.05)


@pytest.mark.parametrize("slope", ["0*t0 + 1*t1 + 2*t2 + 3*t3", "0*t0 + t1 + t2 + 3*t3"])
def test_growth_factors_start_near_the_truth(frame, slope):
    found = starts(f"{GROWTH}s =~ {slope}", frame, kind="growth")
    truth = {"i ~1": 10, "s ~1": 3, "i ~~ i": 4, "s ~~ s": 1, "s =~ t2": 2}
    assert {name: found[name] for name in truth} == pytest.approx(truth, rel=0.25)


def test_thresholds_reproduce_the_shares_of_the_categories(frame):
    found = starts("f =~ u4 + u5 + u6", frame, **ITEMS, **STANDARDIZED)
    cuts = np.array([found[f"u5 | t{k}"] for k in (1, 2, 3)]) / np.hypot(1, found["f =~ u5"])
    np.testing.assert_allclose(ndtr(cuts), [(frame.u5 <= k).mean() for k in range(3)], atol=0.01)


def test_a_count_regression_starts_near_the_truth(frame):
    found = starts("visits ~ x4", frame, families={"visits": "poisson"})
    assert (found["visits ~1"], found["visits ~ x4"]) == pytest.approx((1, 0.3), abs=0.1)


def test_a_random_slope_starts_at_the_within_slope(frame):
    found = starts('level: 1\ny ~ rv("s")*x1\nlevel: 2\ny ~ w', frame, cluster="room")
    truth = {"s ~1 [between]": 2, "y ~ w [between]": 3, "y ~~ y [within]": 1}
    assert {name: found[name] for name in truth} == pytest.approx(truth, rel=0.2)


def test_priors_with_bounded_support_hold_the_starts(frame):
    found = starts(BOUNDED_PRIORS, frame)
    assert -0.5 < found["a ~~ b"] / np.sqrt(found["a ~~ a"] * found["b ~~ b"]) < -0.2
    assert 3 < 1 / found["x1 ~~ x1"] < 4


def test_fixed_correlations_that_no_matrix_has_are_refused(frame):
    with pytest.raises(SemstanError, match="a, b, c can't be positive definite"):
        starts(THREE + "a ~~ 0.9*b\nb ~~ 0.9*c\na ~~ -0.9*c", frame, **STANDARDIZED)


@pytest.mark.parametrize(
    ("model", "options", "node", "expected"),
    [
        ("f =~ -2*x4 + x5 + x6", {}, Node("f"), lambda sd: sd.x4 / 2),
        ("f =~ NA*x4 + x5 + x6\nf ~~ 9*f", {}, Node("f"), lambda sd: 3),
        (THREE + "g =~ 4*b + a + c", {}, Node("g"), lambda sd: sd.x4 / 4),
        (VERBAL, {"identification": "effects"}, Node("f"), lambda sd: (sd.x4 + sd.x5 + sd.x6) / 3),
        ("f =~ x4 + p*x5 + x6\ng =~ NA*x1 + p*x2 + x3", {}, Node("g"), lambda sd: sd.x2 * sd.x4 / sd.x5),
        ("f =~ u4 + u5 + u6", ITEMS | {"link": "logit"}, Node("f"), lambda sd: 1.4 * np.pi / np.sqrt(3)),
        ("visits ~ x1", {"families": {"visits": "poisson"}}, Node("visits"), lambda sd: 1),
        ('level: 1\ny ~ rv("s")*x4\nlevel: 2\ny ~ w', {"cluster": "room"}, Node("s", 2), lambda sd: sd.y / sd.x4),
        ("level: 1\ny ~ x4\nlevel: 2\ny ~ w", {"cluster": "room"}, Node("y", 2), lambda sd: sd.y),
    ],
)
def test_a_variables_scale_follows_from_what_fixes_it(frame, model, options, node, expected):
    scales = variable_scales(*prepared(model, frame, **options))
    assert scales[node] == pytest.approx(expected(frame.std(ddof=0, numeric_only=True)))


def test_a_growth_slope_has_the_same_scale_wherever_time_starts(frame):
    slopes = [" + ".join(f"{origin + time}*t{time}" for time in range(4)) for origin in (1, 2001)]
    near, far = (variable_scales(*prepared(f"{GROWTH}s =~ {slope}", frame, kind="growth")) for slope in slopes)
    assert far[Node("s")] == pytest.approx(near[Node("s")]) and far[Node("i")] > 100 * near[Node("i")]


def test_between_level_correlations_that_do_not_fit_together_give_ordinary_starts():
    rng, school = np.random.default_rng(2), np.arange(120) // 4
    shared = rng.normal(size=30)[school]
    frame = pd.DataFrame({name: shared / 2 + rng.normal(size=30)[school] / 4 + rng.normal(size=120) for name in "yabc"})
    found = starts("level: 1\ny ~ a + b + c\nlevel: 2\ny ~ a + b + c", frame.assign(school=school), cluster="school")
    assert max(map(abs, found.values())) < 5 and found["y ~~ y [between]"] > 1e-3
