import re

import numpy as np
import pytest
from fitting import HOLZINGER, fitted
from made_up_fits import SCHOOLS, made_up, noise
from modification_cases import CASES, TESTS, at_lavaans_estimates, by_name, clustered, cut, lavaan, with_missing

import semstan
from semstan.api.fit import Fit
from semstan.inference.posterior import Posterior
from semstan.results.checks.normal_rows import NormalRows
from semstan.results.modifications import table as modifications
from semstan.results.modifications.normal import _with_clusters

ORDINAL = [case for case in CASES if "ordered" in CASES[case][2]]
QUICK = {"chains": 2, "draws": 150}


def beside_lavaans(fit, case):
    ours, theirs = by_name(fit.modifications()), lavaan(case, "tests")
    # lavaan also lists rows that would make a covariate an outcome.
    assert {key.split()[0] for key in theirs.index.difference(ours.index)} <= {"ageyr", "sex", "x1", "x", "w"}
    shared = ours.index.intersection(theirs.index)
    return ours.loc[shared], theirs.loc[shared]


@pytest.mark.parametrize("case", CASES)
def test_at_lavaans_estimates_the_tests_are_lavaans(case):
    ours, theirs = beside_lavaans(at_lavaans_estimates(case), case)
    if case in ORDINAL:  # whose own ignore the sampling covariance of the polychorics
        assert ours.mi.corr(theirs.mi, method="spearman") > 0.93
    else:
        assert ours.mi.to_numpy() == pytest.approx(theirs.mi.to_numpy(), rel=0.02, abs=0.01)
    assert (ours.epc - theirs.epc).abs().max() < (0.06 if case == "mixed" else 0.01)


def test_away_from_the_maximum_the_efficient_score_gives_nearly_the_same():
    ours, theirs = beside_lavaans(at_lavaans_estimates("structural", moved=0.03), "structural")
    assert ours.mi.corr(theirs.mi, method="spearman") > 0.98 and (ours.mi - theirs.mi).abs().max() < 1.5


@pytest.mark.slow
@pytest.mark.parametrize("case", ["scalar", "ordinal"])
def test_a_posterior_ranks_as_lavaan_does(case):
    text, data, options = CASES[case]
    ours, theirs = beside_lavaans(fitted(text, data, **options, **QUICK), case)
    assert ours.mi.corr(theirs.mi, method="spearman") > (0.9 if case in ORDINAL else 0.98)


@pytest.mark.slow
def test_units_and_origins_change_nothing():
    text, data, _ = CASES["covariates"]
    data = data.assign(x9=1e4 * data.x9 + 1e6, x1=data.x1 / 1e3, ageyr=data.ageyr + 2000)
    ours, theirs = beside_lavaans(fitted(text, data, **QUICK), "covariates")
    assert (ours.mi - theirs.mi).abs().max() < 4


def test_scalar_invariance_fails_for_x3_and_x7():
    table = at_lavaans_estimates("scalar").modifications().query("restriction == 'equal'")
    assert table.group_partial[:2].tolist() == ["x3 ~1", "x7 ~1"] and (table["add"] == "").all()


def test_standardized_changes_are_lavaans():
    table = by_name(at_lavaans_estimates("factors").modifications())
    assert table.std_epc[["visual =~ x9", "x7 ~~ x8"]].tolist() == pytest.approx([0.515, 0.859], abs=0.002)


THREE = SCHOOLS.assign(g=np.resize(list("abc"), len(SCHOOLS)))
FOUR = "f =~ x1 + x2 + x3 + x4"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "data", "options"),
    [
        ("f =~ x1 + x2 + x3; g =~ x4 + x5; x6 ~ f + sex; x7 ~ f", SCHOOLS, {}),
        (FOUR, THREE, {"group": "g", "group_equal": ["loadings", "intercepts", "residual.covariances"]}),
        (
            FOUR,
            cut(TESTS, [0.3, 0.7]),
            {"group": "school", "ordered": True, "group_equal": ["thresholds", "loadings", "intercepts", "residuals"]},
        ),
    ],
)
def test_the_advice_frees_one_parameter_and_leaves_the_model_identified(text, data, options):
    fit = made_up(text, data, sd=0.05, chains=1, draws=4, **options)
    table = fit.modifications()
    table = table.groupby(["restriction", "op", *(["group"] if options else ["lhs"])]).head(1)
    for row in table.itertuples():
        partial = {"group_partial": [row.group_partial]} if row.group_partial else {}
        freed = semstan.Model(f"{text}\n{row.add}", data, **options, **partial)
        assert freed.n_parameters == fit.model.n_parameters + 1, row


def test_what_is_written_has_to_be_removed():
    growth, constraints = (by_name(at_lavaans_estimates(case).modifications()) for case in ("growth", "constraints"))
    assert growth.loc["s =~ t2", ["add", "remove"]].tolist() == ["s =~ NA*t2", "the value of s =~ t2"]
    assert growth.remove["t1 ~~ t1"] == "the label v of t1 ~~ t1" and constraints.remove["c == d"] == "c == d"
    logit = made_up(FOUR, cut(TESTS, [0.5]), ordered=True, link="logit").modifications()
    assert len(logit) == 6 and (logit.remove == 'the option link="logit"').all()


def test_the_information_of_clusters_with_missing_values_is_that_of_their_whole_covariance_matrices():
    rng, cluster = np.random.default_rng(0), np.array([0, 0, 0, 0, 1, 1, 2])
    residuals, design = rng.normal(size=(2, 7, 2))
    residuals[[0, 4, 2], [0, 0, 1]] = np.nan
    within, between = np.array([[1, 0.3], [0.3, 2]]), np.array([[0.5, -0.2], [-0.2, 0.9]])
    seen, blocks = ~np.isnan(residuals.ravel()), (np.eye(7), cluster[:, None] == cluster)
    steps = np.array([[[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]])
    changes = [np.kron(block, step)[seen][:, seen] for block in blocks for step in steps]
    inverse = np.linalg.inv((np.kron(blocks[0], within) + np.kron(blocks[1], between))[seen][:, seen])
    means = np.einsum("ik,ab->iabk", design, np.eye(2)).reshape(14, 4)[seen]
    weighted = inverse @ residuals.ravel()[seen]

    score, information = _with_clusters(NormalRows(residuals, design, within), cluster, between)
    traces = [(weighted @ one @ weighted - np.trace(inverse @ one)) / 2 for one in changes]
    assert score == pytest.approx([*(weighted @ means), *traces])
    assert information[:4, :4] == pytest.approx(means.T @ inverse @ means)
    expected = [[np.trace(inverse @ one @ inverse @ other) / 2 for one in changes] for other in changes]
    assert information[4:, 4:] == pytest.approx(np.array(expected))


def test_the_units_scores_rank_as_the_information_does(monkeypatch):
    monkeypatch.setattr(modifications, "is_linear_normal", lambda spec: False)
    ours, theirs = beside_lavaans(at_lavaans_estimates("constraints"), "constraints")
    assert ours.attrs["method"] == "the units' scores" and ours.mi.corr(theirs.mi, method="spearman") > 0.95


def test_imputed_frames_are_pooled_by_rubins_rules():
    one = at_lavaans_estimates("factors")

    def pooled(*frames):
        values = np.concatenate([one.posterior.values] * len(frames))
        data = list(frames) if len(frames) > 1 else frames[0]
        fit = Fit(semstan.Model(HOLZINGER, data), Posterior(values, {}, None, 1, "stanli", 0, 0.0), "")
        return by_name(fit.modifications()).loc["x7 ~~ x8"]

    other = SCHOOLS.assign(x7=with_missing(SCHOOLS, ["x7"]).x7.fillna(4.0))
    a, b, both = pooled(SCHOOLS), pooled(other), pooled(SCHOOLS, other)
    variance = (a.epc**2 / a.mi + b.epc**2 / b.mi) / 2 + 1.5 * (a.epc - b.epc) ** 2 / 2
    assert (both.epc, both.mi) == pytest.approx(((a.epc + b.epc) / 2, both.epc**2 / variance))


def test_moderated_parameters_and_varying_times_are_not_restrictions():
    text = "f =~ x1 + l*x2 + x3 + data(agemo)*x4; x3 ~~ v*x3; l + v :~ ageyr"
    table = made_up(text, SCHOOLS.assign(ageyr=SCHOOLS.ageyr - 13), {"v :~ ageyr": 0.1}).modifications()
    assert table.attrs["method"] == "the units' scores" and "x1 ~~ x3" in set(table["add"])
    assert not {"f =~ x4", "l :~ ageyr", "v :~ ageyr"} & set(by_name(table).index)


def test_a_saturated_model_has_none():
    assert made_up("y ~ x", noise("x y")).modifications().empty


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a ~ x", {"posterior": {"prior_only": True}}, "needs a posterior"),
        ('level: 1\na ~ rv("s")*x\nlevel: 2\na ~ w', {"cluster": "id"}, "and 12 are too few for 6 parameters"),
    ],
)
def test_what_has_no_scores_is_refused(text, options, message):
    with pytest.raises(semstan.SemstanError, match=re.escape(message)):
        made_up(text, clustered(12), **options).modifications()


def test_a_group_differs_from_the_mean_of_the_others():
    values = {"x3 ~1 [a]": 1.0, "x3 ~1 [b]": 0.0, "x3 ~1 [c]": 2.0}
    fit = made_up(FOUR, THREE, values, sd=0.02, draws=50, group="g", group_similar={"intercepts": 0.1})
    table, standardized = (fit.group_differences(flag).query("lhs == 'x3'") for flag in (False, True))
    assert table["mean"].tolist() == pytest.approx([0, -1.5, 1.5], abs=0.01)
    assert table.differs.tolist() == [False, True, True] and table.group.tolist() == list("abc")
    assert standardized["mean"].tolist() == pytest.approx(table["mean"] / np.sqrt(1.64), abs=0.01)
    with pytest.raises(semstan.SemstanError, match="group_similar"):
        made_up(FOUR, THREE).group_differences()
