import numpy as np
import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up, noise
from scipy.special import expit
from scipy.stats import norm

from semstan import SemstanError

ONE = "f =~ u + v + w"
NORMAL = noise("u v w")
BINARY = NORMAL.assign(**{name: NORMAL[name] > 0 for name in "uvw"})
GRADED = NORMAL.assign(**{name: NORMAL[name].clip(-1, 1).round() for name in "uvw"})
THETA = np.array([-2.0, 0.0, 1.5])


def test_two_parameter_logistic_items():
    fit = made_up(ONE, BINARY, {"f ~~ f": 4.0, "v | t1": 0.4}, link="logit")
    parameters = fit.item_parameters().query("item == 'v'")
    assert list(parameters.parameter) == ["discrimination", "difficulty"]
    assert list(parameters["median"]) == pytest.approx([1.6, 0.25])
    p = expit(1.6 * (THETA - 0.25))
    assert list(fit.item_curves("v", theta=THETA)["median"]) == pytest.approx([*(1 - p), *p])
    assert list(fit.item_information("v", theta=THETA)["median"]) == pytest.approx(1.6**2 * p * (1 - p))
    each = fit.item_information(theta=THETA).groupby("theta")["median"].sum()
    assert list(fit.test_information(theta=THETA)["median"]) == pytest.approx(list(each))


def test_graded_probit_information_is_samejimas():
    fit = made_up(ONE, GRADED, ordered=True)
    z = 0.8 * THETA - np.array([[-np.inf], [-1], [0], [np.inf]])
    expected = (np.diff(0.8 * norm.pdf(z), axis=0) ** 2 / -np.diff(norm.cdf(z), axis=0)).sum(axis=0)
    assert list(fit.item_information("v", theta=THETA)["median"]) == pytest.approx(expected)
    assert list(fit.item_parameters().query("item == 'v'")["median"]) == pytest.approx([0.8, -1.25, 0])


@pytest.mark.parametrize(
    ("family", "information"),
    [
        ("poisson", lambda mean: mean),
        ("negative_binomial", lambda mean: mean / (1 + mean / 5)),
        ("student_t", lambda mean: 0 * mean + (5 + 1) / (5 + 3)),
    ],
)
def test_information_of_other_families(family, information):
    fit = made_up(ONE, NORMAL.assign(v=np.arange(120) % 5), families={"v": family})
    expected = 0.64 * information(np.exp(0.5 + 0.8 * THETA))
    assert list(fit.item_information("v", theta=THETA)["median"]) == pytest.approx(expected, rel=1e-4)


def test_a_normal_item_has_a_line_with_a_band():
    fit = made_up(ONE, NORMAL, sd=0.05, draws=100)
    expected = fit.draws("v ~1") + 1.5 * fit.draws("f =~ v") * np.sqrt(fit.draws("f ~~ f"))
    row = fit.item_curves("v", theta=[1.5]).iloc[0]
    assert [row.lower, row.upper] == pytest.approx(np.quantile(expected, [0.025, 0.975]))


def test_correlated_residuals_are_not_counted_twice():
    fit = made_up(TWO_FACTORS + "\nx1 ~~ x2", SCHOOLS, {"x1 ~~ x2": 0.6})
    loadings, residual = np.array([1, 0.8, 0.8]), np.array([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]])
    found = fit.test_information(factor="visual", theta=[0])["median"].item()
    assert found == pytest.approx(loadings @ np.linalg.solve(residual, loadings))


def test_invariant_items_have_the_same_parameters_in_every_group():
    options = {"group": "g", "group_equal": ["loadings", "thresholds", "intercepts"], "link": "logit"}
    table = made_up(ONE, BINARY, {"f ~~ f [b]": 3.0}, **options).item_parameters()
    assert list(table.query("group == 'a'")["median"]) == pytest.approx(list(table.query("group == 'b'")["median"]))


def test_unknown_items_and_models_without_any_are_refused():
    with pytest.raises(SemstanError, match="x4 is not an item of visual"):
        made_up(TWO_FACTORS, SCHOOLS).item_curves("x4", factor="visual")
    for question in ("item_parameters", "reliability"):
        with pytest.raises(SemstanError, match="observed indicators"):
            getattr(made_up("u ~ v", NORMAL), question)()


def test_omega_by_hand_with_a_reverse_keyed_item_and_a_residual_covariance():
    fit = made_up(TWO_FACTORS + "\nx4 ~~ x5", SCHOOLS, {"visual =~ x3": -0.8})
    table = fit.reliability()
    assert list(table["median"]) == pytest.approx([2.6**2 / (2.6**2 + 3), 2.6**2 / (2.6**2 + 3.4)])
    assert list(table.reversed) == ["x3", ""]


def test_a_higher_order_factor_gets_omega_hierarchical():
    table = made_up(TWO_FACTORS + "\nspeed =~ x7 + x8 + x9\nG =~ visual + textual + speed", SCHOOLS).reliability()
    general = 2.6**4
    assert table["median"].iloc[-1] == pytest.approx(general / (general + 3 * 2.6**2 + 9))
    assert table["items"].iloc[-1] == 9
