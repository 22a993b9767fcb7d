import pytest
from spec_helpers import build, covariances, is_one_parameter, refusal, row, values

from semstan.analysis.identification.diagnosis import problem
from semstan.ir.equations import equations
from semstan.ir.table import Node
from semstan.ir.variables import Level

FACTORS = "fw =~ y1 + y2 + y3", "fb =~ y1 + y2 + y3"


def two_level(within, between, **options):
    return build(f"level: within\n{within}\nlevel: between\n{between}", cluster="id", **options)


def test_a_variable_of_both_levels_has_its_intercept_between():
    spec = two_level("fw =~ y1 + y2 + y3 + y4", "fb =~ y1 + y2 + y3 + w1")
    assert [values(spec, f"{name} ~1") for name in ("y1", "y4", "w1")] == [[0, None], [None], [None]]


def test_levels_are_matched_by_name():
    assert build("level: between\ny ~ w1\nlevel: 1\ny ~ x", cluster="id") == two_level("y ~ x", "y ~ w1")


@pytest.mark.parametrize("text", ["level: 1\ny ~ x", "level: 1\ny ~ x\nlevel: 2", "level: 1\ny ~ x\nlevel: 2\ny ~ 1"])
def test_nothing_between_is_a_random_intercept(text):
    spec = build(text, cluster="id")
    assert (values(spec, "y ~~ y"), values(spec, "y ~1"), spec.n_parameters) == ([None, None], [0, None], 4)


def test_a_covariate_of_both_levels_is_split_with_hidden_rows_at_the_end():
    spec = two_level("y ~ x1 + x2 + x3", "y ~ x1 + x2 + w1")
    assert spec.levels == (Level((), ("y", "x1", "x2"), ("x3",)), Level((), ("y", "x1", "x2"), ("w1",)))
    hidden = [one for one in spec.rows if one.hidden]
    assert list(spec.rows[-len(hidden) :]) == hidden and spec.n_parameters == 9
    within = {f"{name} [within]" for name in ("x1 ~ x3", "x2 ~ x3", "x1 ~~ x1", "x1 ~~ x2", "x2 ~~ x2")}
    between = {f"{n} [between]" for n in ("x1 ~ w1", "x2 ~ w1", "x1 ~~ x1", "x1 ~~ x2", "x2 ~~ x2", "x1 ~1", "x2 ~1")}
    assert {spec.row_name(one) for one in hidden if one.free} == within | between
    assert problem(spec) is None


def test_a_between_moderator_is_not_split():
    spec = two_level("y ~ x + x:w1", "y ~ w1")
    assert equations(spec)[Node("y")].terms[1].factors == (Node("x"), Node("w1", 2))
    assert not spec.is_split("w1")


def test_a_between_factor_may_enter_a_within_equation():
    spec = two_level("fw =~ x1 + x2 + x3; y ~ fw*fb", "fb =~ w1 + w2 + w3; y ~~ y")
    assert equations(spec)[Node("y")].parents == [Node("fw"), Node("fb", 2)]
    assert problem(spec) is None


@pytest.mark.parametrize("identification", ["marker", "standardized", "effects"])
def test_a_random_coefficient_is_a_between_latent_with_free_mean_and_variance(identification):
    within = 'fw =~ y1 + rv("l")*y2 + y3; fw ~ rv("s")*x'
    spec = two_level(within, FACTORS[1] + "; fb + s ~ w1", identification=identification)
    assert (row(spec, "fw ~ x").random, row(spec, "fw ~ x").value) == ("s", 0)
    assert all(row(spec, name).free for name in ("s ~1", "s ~~ s", "l ~1", "l ~~ l"))
    assert covariances(spec) == set()


def test_group_equal_is_honoured_at_both_levels():
    spec = two_level(*FACTORS, group="site", group_equal=["loadings", "intercepts"])
    assert all(is_one_parameter(spec, name) for name in ("fw =~ y2", "fb =~ y2", "y2 ~1 [between]"))
    assert (values(spec, "fw ~1"), values(spec, "fb ~1"), problem(spec)) == ([0, 0], [0, None], None)


def test_equal_regressions_cover_the_mean_of_a_random_slope():
    spec = two_level('y ~ rv("s")*x', "y ~~ s", group="site", group_equal=["regressions"])
    assert is_one_parameter(spec, "s ~1") and not is_one_parameter(spec, "s ~~ s")


def test_blocks_nest_either_way():
    by_group = "group: 1\nlevel: 1\ny ~ x1\nlevel: 2\ny ~ w1\ngroup: 2\nlevel: 1\ny ~ x1\nlevel: 2\ny ~ 0*w1"
    by_level = "level: 1\ngroup: 1\ny ~ x1\ngroup: 2\ny ~ x1\nlevel: 2\ngroup: 1\ny ~ w1\ngroup: 2\ny ~ 0*w1"
    one, other = (build(text, cluster="id", group="site") for text in (by_group, by_level))
    assert one == other and values(one, "y ~ w1") == [None, 0]


def test_non_normal_outcomes_have_normal_random_intercepts():
    spec = two_level("u1 + y ~ x", "u1 ~~ y", ordered=["u1"], link="logit", families={"y": "poisson"})
    assert (values(spec, "u1 ~~ u1"), values(spec, "u1 ~1"), row(spec, "u1 | t1").level) == ([1, None], [0, 0], 1)
    assert (row(spec, "y ~~ y").level, covariances(spec), problem(spec)) == (2, {"u1 ~~ y [between]"}, None)


def test_without_data_levels_need_no_cluster():
    assert build("level: 1\ny ~ x\nlevel: 2\ny ~ w", None).multilevel


@pytest.mark.parametrize(
    ("text", "cluster", "words"),
    [
        ("y ~ x", "id", 'write psu="id"'),
        ("level: 1\ny ~ x\nlevel: 2\ny ~ 1", None, "need cluster="),
        ("level: 1\ny ~ x\nlevel: 3\ny ~ 1", "id", "no level 3"),
        ("level: 1\ny ~ x\nlevel: betwen\ny ~ 1", "id", "Did you mean between?"),
        ("level: 1\ny ~ x\nlevel: 1\ny ~ 1", "id", "already has a block"),
        ("level: 2\ny ~ w1", "id", "no formula for the within level"),
        ("level: 1\nf =~ y1 + y2\nlevel: 2\nf ~ w1", "id", "latent variable of the within level"),
        ("level: 1\nf ~ x\nlevel: 2\nf =~ w1 + w2", "id", "latent variable of the between level"),
        ('y ~ rv("s")*x', None, "needs level:"),
        ('level: 1\ny ~ x\nlevel: 2\ny ~ rv("s")*w1', "id", "of the within level"),
        ('level: 1\ny ~~ rv("s")*x1', "id", "common factor"),
        ('level: 1\ny ~ rv("x")*x', "id", "a name of its own"),
        ('level: 1\ny ~ rv("s")*b*x', "id", "s ~ 1"),
        ("level: 1\nu1 ~ x\nlevel: 2\nu1 | t1", "id", "belongs to the within level"),
    ],
)
def test_refusals(text, cluster, words):
    assert words in refusal(text, cluster=cluster)
