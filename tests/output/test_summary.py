import copy
from html.parser import HTMLParser

import numpy as np
import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up, noise

import semstan


def line_of(summary, start):
    return [line.split() for line in summary.split("Priors:")[0].splitlines() if line.strip().startswith(start)][-1]


def test_a_summary_has_lavaans_sections_in_order():
    fit = made_up("visual =~ x1 + a*x2 + x3\nx4 ~ b*visual\nx2 ~~ x4\nab := a*b", SCHOOLS, sd=0.02)
    summary = fit.summary()
    titles = ["Model", "Data", "Latent Variables", "Regressions", "Covariances", "Intercepts", "Variances"]
    places = [summary.index(f"\n{title}:\n") for title in [*titles, "R-Square", "Defined Parameters", "Priors"]]
    assert summary.startswith("Converged") and places == sorted(places)
    assert repr(summary) == str(summary) == copy.deepcopy(summary)
    assert all(prior in summary for prior in fit.model.priors.prior)
    row, standardized = fit.estimates().iloc[1], fit.estimates(standardized=True).iloc[1]
    figures = [*row[["mean", "median", "sd", "lower", "upper"]], standardized["median"], row.r_hat]
    assert line_of(summary, "visual =~ x2")[3:-1] == ["(a)", *(f"{figure:.3f}" for figure in figures)]
    assert "Mode" in fit.summary(mode=True).split() and "10%" in fit.summary(prob=0.8).split()


def test_small_units_keep_their_digits():
    draws = 2e-6 + 1e-7 * np.random.default_rng(0).normal(size=(4, 10))
    summary = made_up("y ~ x", noise("x y"), {"y ~ x": draws}).summary()
    assert float(line_of(summary, "y ~ x")[3]) == pytest.approx(2e-6, rel=0.05)


def test_rows_and_values_are_accounted_for():
    data = noise("y1 y2 y3")
    data.loc[:1, ["y1", "y2", "y3"]], data.loc[5:7, "y2"], data.loc[119, "g"] = np.nan, np.nan, None
    summary = made_up("f =~ y1 + y2 + y3", data, group="g").summary()
    assert "117 rows used; 3 dropped: 1 for missing g, 2 for no outcome observed" in summary
    assert "3 missing values" in summary and "in 3 rows" in summary
    assert line_of(summary, "a ") == ["a", "58"] and "Group b\n" in summary


def test_a_two_level_summary_gives_clusters_and_iccs():
    text = 'level: within\ny ~ rv("s")*x\nlevel: between\ny ~~ s'
    summary = made_up(text, noise("x y")[4:], cluster="c").summary()
    assert "12 clusters (c) of 6 to 10 rows (mean 9.7)" in summary
    assert summary.index("(ICC)") < summary.index("Level 1 (within)") < summary.index("Level 2 (between)")
    assert line_of(summary, "y ~ x") == ["y", "~", "x", "rv(s)", "random"]


@pytest.mark.parametrize(("link", "how"), [("probit", "latent response"), ("logit", "observed value")])
def test_it_says_how_a_non_normal_outcome_predicts(link, how):
    data = noise("x m y").assign(m=lambda frame: frame.m > 0)
    assert f"m predicts other variables by its {how}" in made_up("m ~ x\ny ~ m", data, link=link).summary()


def test_it_says_what_kind_of_run_it_was():
    assert "reference level" in made_up("y ~ g", noise("y")).summary()
    assert "Prior only" in made_up("y ~ x", noise("x y"), posterior={"prior_only": True}).summary()
    assert "2 chains of 10 draws for each of 2 imputed" in made_up("y ~ x", [noise("x y")] * 2).summary()
    moments = semstan.Moments(SCHOOLS.filter(like="x").select_dtypes("float").cov(), n=301)
    assert "covariances of 301 cases" in made_up(TWO_FACTORS, moments).summary()


def test_priors_sampled_without_data_have_a_summary():
    summary = made_up("f =~ a + b + c", None, posterior={"prior_only": True}).summary()
    assert line_of(summary, "f =~ a") == ["f", "=~", "a", "1.000", "0.707"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.addresses = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_the_notebook_and_in_the_report(tmp_path):
    name = "<b>größe</b> & {{x}}"
    fit = made_up(f"y ~ `{name}`", noise([name, "y"]).replace({"a": "<i>a"}), sd=0.02, group="g")
    fit.report(tmp_path / "report.html")
    report = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    for page in (Page(fit.summary()._repr_html_()), report):
        assert f"y ~ {name}" in page.text and "Group <i>a" in page.text
        assert "table" in page.tags and not page.tags & {"b", "i"}
    assert all(text in report.text for text in (fit.stan_code, fit.model.stan_code, fit.model.text))
    assert all(part in report.text for part in ("Converged", "seed 7", "E-BFMI", "numpy", "120 rows used"))
    assert all(part in report.text for part in ("Standardized solution", "We fitted", "Traces", "replicates"))
    assert sum(address.startswith("data:image/png") for address in report.addresses) == 2
    assert "script" not in report.tags and all(address.startswith(("#", "data:")) for address in report.addresses)
