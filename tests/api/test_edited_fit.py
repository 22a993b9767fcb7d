"""What a fit of an edited program gives, and what it refuses."""

import numpy as np
import pytest
from brute_force import some_data
from editing import QUICK, adding, line, replaced, robust, with_prior
from made_up_fits import SCHOOLS

import semstan
from semstan import SemstanError
from semstan.api import refusals
from semstan.cli import main
from semstan.stan.corrected import CorrectedProgram

DATA = line()
MODEL = semstan.Model("y ~ b*x", DATA, form="conditional")


@pytest.fixture(scope="module")
def heavy():
    return MODEL.sample(code=robust(MODEL.stan_code), **QUICK)


@pytest.fixture(scope="module")
def firm():
    return MODEL.sample(code=with_prior(MODEL.stan_code, "b", "normal(3, 0.01)"), **QUICK)


def test_added_quantities_are_given_by_name(heavy):
    b, intercept = heavy.draws("b"), heavy.draws("y ~1")
    assert heavy.draws("ends") == pytest.approx(np.column_stack([intercept - b, intercept + b]))
    assert heavy.draws("long[3, 2]") == pytest.approx(b * DATA.x.iloc[2])
    assert heavy.probability("df > 1 & `ends[2]` > `ends[1]`") == np.mean(b > 0)
    table = heavy.estimates(mode=True).set_index("lhs")
    assert table.loc["df", "mean"] == pytest.approx(heavy.draws("df").mean()) and "long[1,1]" not in table.index
    assert "ends[2]" in heavy.diagnostics.table.index and (table["prior"] == "").all()
    assert heavy.idata["posterior"]["long"].shape == (2, 100, 40, 2)
    for name, message in {"ends[3]": r"runs up to ends\[2\]", "df[1]": "one number", "dff": "Did you mean df"}.items():
        with pytest.raises(SemstanError, match=message):
            heavy.draws(name)
    with pytest.raises(SemstanError, match="several numbers"):
        heavy.probability("ends > 0")


def test_an_edit_that_missed_is_noted(firm):
    fit = MODEL.sample(code=MODEL.stan_code.replace("b~normal", "b~cauchy"), **QUICK)
    assert "has no edit" in fit.summary() and "has no edit" not in firm.summary()


def test_plots_show_added_quantities(heavy):
    titles = [axes.get_title() for axes in heavy.plot_trace(["b", "ends", "long[3, 2]"]).axes]
    assert titles == ["y ~ x", "ends[1]", "ends[2]", "long[3,2]"]


def test_the_summary_says_what_was_edited_and_leaves_out_what_no_longer_holds(heavy, firm):
    text = str(heavy.summary())
    assert all(part in text for part in ("Edited program", "y_new", "Too long to list: long"))
    assert "R-Square" not in text and "normal(" not in text + str(heavy.model) + str(firm.summary())
    assert "R-Square" in firm.summary() and "other priors" in firm.summary()
    assert "normal(" in str(MODEL) and "normal(" in firm.model.sample(**QUICK).summary()


def test_every_method_holds_or_is_refused_by_name(heavy):
    names = [name for name in dir(semstan.Fit) if callable(getattr(semstan.Fit, name)) and not name.startswith("_")]
    assert set(names) >= refusals.ON_THE_DRAWS | refusals.ON_THE_PRIORS
    for name in set(names) - refusals.ON_THE_DRAWS:
        with pytest.raises(SemstanError, match=rf"fit.{name}\(\) would use the model's"):
            getattr(heavy, name)()
    for call in (heavy.estimates, lambda **options: heavy.draws("b", **options)):
        with pytest.raises(SemstanError, match="standardized estimate would use the model's likelihood"):
            call(standardized=True)


def test_other_priors_refuse_only_what_rests_on_the_priors(firm):
    assert firm.r_squared()["mean"].iloc[0] > 0.4 and firm.predictive(draws=20).size
    assert firm.model.equations() == MODEL.equations()
    of_its_model = firm.model.plot_prior_predictive, lambda: firm.model.equations(priors=True)
    for call in (firm.sensitivity, firm.plot_prior_posterior, lambda: firm.predictive(prior=True), *of_its_model):
        with pytest.raises(SemstanError, match="would use the model's priors"):
            call()


def test_loo_comes_from_log_lik_and_is_the_models_where_the_likelihoods_all_but_agree(firm):
    code = replaced(with_prior(MODEL.stan_code, "b", "normal(3, 0.01)"), r"\by ~ normal\(", "y ~ student_t(1e4, ")
    with pytest.raises(SemstanError, match="Add a vector log_lik"):
        MODEL.sample(code=code, **QUICK).loo()
    each = "vector[N] log_lik; for (n in 1:N) log_lik[n] = student_t_lpdf(y[n] | 1e4, intercept_y + b * x[n], sd_y);"
    fit = MODEL.sample(code=adding(code, "generated quantities", each), **QUICK)
    assert list(fit.loo().pointwise.index) == list(DATA.index)
    assert semstan.compare(fit, firm)["elpd_diff"].abs().max() < 2


@pytest.mark.slow
def test_an_edit_survives_saving_and_is_reported(heavy, tmp_path):
    heavy.save(tmp_path / "fit.nc")
    loaded = semstan.load(tmp_path / "fit.nc")
    assert str(loaded.summary()) == str(heavy.summary()) and loaded.stan_code == heavy.stan_code
    assert (loaded.draws("long") == heavy.draws("long")).all() and loaded.loo().elpd == heavy.loo().elpd
    assert (loaded.model.parameters["prior"] == "").all()
    with pytest.raises(SemstanError, match=r"fit.ppp\(\)"):
        loaded.ppp()
    loaded.report(tmp_path / "fit.html")
    loaded.save_tables(tmp_path / "fit.xlsx")
    assert all(part in (tmp_path / "fit.html").read_text() for part in ("Edited program", "student_t", "y_new"))


@pytest.mark.slow
def test_scores_under_an_edited_likelihood_are_the_sampled_latents():
    model = semstan.Model("f =~ x1 + x2 + x3", SCHOOLS[:60], form="conditional")
    fit = model.sample(code=replaced(model.stan_code, r"\bf ~ normal\(", "f ~ student_t(4, "), **QUICK)
    scores = fit.scores()
    assert scores["f"].to_numpy() == pytest.approx(fit.idata["latents"]["f"].mean(["chain", "draw"]))
    assert scores["f"].corr(SCHOOLS[["x1", "x2", "x3"]].sum(axis=1)) > 0.5
    with pytest.raises(SemstanError, match="Scoring new data"):
        fit.scores(SCHOOLS)


@pytest.mark.slow
def test_a_log_lik_given_sampled_latents_is_not_compared_even_if_the_model_is_marginal():
    text, data = "f =~ x1 + x2 + x3", SCHOOLS[:40]
    code = replaced(semstan.stan_code(text, data, form="conditional"), r"\bf ~ normal\(", "f ~ student_t(4, ")
    each = "vector[N] log_lik; for (n in 1:N) log_lik[n] = normal_lpdf(x[1][n] | nu[1] + f[n], psi[1]);"
    fit = semstan.fit(text, data, code=adding(code, "generated quantities", each), **QUICK)
    with pytest.raises(SemstanError, match="without groups, levels or sampled latents"):
        semstan.compare(fit, semstan.fit(text, data, **QUICK))


def test_the_command_runs_a_file(tmp_path, capsys):
    DATA.to_csv(data := tmp_path / "line.csv", index=False)
    (code := tmp_path / "mine.stan").write_text(robust(MODEL.stan_code))
    main(["fit", "y ~ b*x", str(data), "--form", "conditional", "--code", str(code), "--draws", "20", "--seed", "1"])
    assert "Added in the Edited Program" in capsys.readouterr().out


def test_an_approximate_program_is_not_for_editing():
    items = semstan.Model("f =~ a + b + c\nf ~ x\na ~ x", some_data(60, normal="x", ordinal="a b c"), ordered=[*"abc"])
    sited = next(program for program in items._problem.programs() if program.plan.sites)
    corrected = CorrectedProgram.of(semstan.Model("y ~ b*x", DATA)._problem.program)
    for model, code in (items, replaced(sited.code, "\nmodel {", "\nmodel {\ntarget += 1;")), (MODEL, corrected.code):
        with pytest.raises(SemstanError, match=r"Edit model\.stan_code"):
            model.sample(code=code, **QUICK)
