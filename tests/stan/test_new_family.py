"""A family that is added as docs/architecture.md says, by one class and one Stan function, works everywhere."""

import shutil

import agreement
import joint_density
import numpy as np
import pytest
from made_up_fits import made_up
from scipy import special, stats
from zoo import survey

import semstan
from semstan.ir.families import FAMILIES, Count, Family, Logit, Ordinal
from semstan.stan import functions


class Geometric(Count):
    name = "geometric"

    def log_density(self, y, response):
        return y * response.predictor - (y + 1) * np.logaddexp(0, response.predictor)

    def rate(self, rng, response):
        return rng.exponential(np.exp(response.predictor))

    def noise_variance(self, response):
        return np.log(2 + np.exp(-response.predictor))


class Logistic(Family):
    name = "logistic"

    def log_density(self, y, response):
        z = (y - response.predictor) / response.scale
        return special.log_expit(z) + special.log_expit(-z) - np.log(response.scale)

    def draw(self, rng, response):
        return rng.logistic(response.predictor, response.scale)

    def noise_variance(self, response):
        return (np.pi * response.scale) ** 2 / 3


STAN = {
    Geometric: """vector geometric_log_p(vector y, vector predictor) {
  return y .* predictor - (y + 1) .* log1p_exp(predictor);
}
""",
    Logistic: """vector logistic_log_p(vector y, vector predictor, real scale) {
  vector[rows(y)] z = (y - predictor) / scale;
  return log_inv_logit(z) + log_inv_logit(-z) - log(scale);
}
""",
}


@pytest.fixture(autouse=True)
def _new_families(monkeypatch, tmp_path):
    folder = shutil.copytree(functions.files("semstan.templates") / "functions", tmp_path / "functions")
    for family, source in STAN.items():
        monkeypatch.setitem(FAMILIES, family.name, family())
        (folder / f"{family.name}_log_p.stan").write_text(source)
    monkeypatch.setattr(functions, "files", lambda _: tmp_path)
    functions._library.cache_clear()
    yield
    functions._library.cache_clear()


def scipy_log_density(unit, place, y, predictor):
    """In place of the oracle's own, which knows only the built-in families."""
    if unit.equations.spec.families[unit.equations.slots[place][0]] == "geometric":
        return stats.geom.logpmf(unit.answers[place], special.expit(-predictor), loc=-1)
    return stats.logistic.logpdf(y, predictor, np.sqrt(unit.equations.cov[place, place]))


GEOMETRIC, LOGISTIC = dict.fromkeys(["cx1", "cx2", "cx3"], "geometric"), {"k1": "logistic"}
BOTH, MIXED = {"cx1": "geometric"} | LOGISTIC, "f =~ x1 + x2 + cx1 + k1"
# The method, the model, its families, its columns with missing values, and other options
MODELS = {
    "regression": ("moments", "cx1 + k1 + y1 ~ z", BOTH, ["cx1", "k1"], {}),
    "items": ("grid", "f =~ cx1 + cx2 + cx3", GEOMETRIC, ["cx2"], {"group": "site"}),
    "mixed": ("persons", MIXED, BOTH, ["cx1"], {}),
    "two levels": (
        "conditional",
        "level: 1\ny1 ~ z\nlevel: 2\nu =~ y1 + w1 + w2",
        {"w2": "logistic"},
        [],
        {"cluster": "school"},
    ),
    "textbook": ("conditional", MIXED, BOTH, ["cx1"], {"form": "conditional"}),
    "incomplete mediator": ("conditional", "k1 ~ z\ncx1 ~ k1", BOTH, ["k1"], {}),
    "missing categories": ("conditional", "cx1 + k1 ~ ox4", BOTH, ["ox4", "k1"], {"form": "conditional"}),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_program_has_scipys_density(name, monkeypatch):
    method, text, families, incomplete, options = MODELS[name]
    monkeypatch.setattr(joint_density.Unit, "_link", scipy_log_density)
    model = semstan.Model(text, survey(incomplete, clusters=12), families=families, **options)
    assert model.plan.method == method and "_log_p(" in model.stan_code
    agreement.compare(model)


def test_it_is_simulated_fitted_summarized_and_saved(tmp_path):
    families = {"c": "geometric", "y": "logistic"}
    frame = semstan.simulate(
        "f =~ 1*x1 + 1*x2 + 0.6*c + 0.8*y\nx1 ~~ 0.3*x1; x2 ~~ 0.3*x2", 300, families=families, seed=1
    )
    model = semstan.Model("f =~ x1 + x2 + a*c + b*y", frame, families=families)
    fit = model.sample(draws=200, chains=2, seed=1)
    for label, truth in {"a": 0.6, "b": 0.8}.items():
        assert abs(fit.draws(label).mean() - truth) < 3 * fit.draws(label).std() < 0.5
    assert "geometric" in str(fit.summary())
    assert np.isfinite(fit.estimates(standardized=True)["mean"]).all()
    assert (fit.predictive(draws=2, seed=1).c >= 0).all()
    fit.save(tmp_path / "fit.semstan")
    assert semstan.load(tmp_path / "fit.semstan").estimates().equals(fit.estimates())


def test_omega_takes_a_new_counts_own_variance():
    def omega(family, values):
        fit = made_up("f =~ cx1 + cx2 + cx3", survey(), values, families=dict.fromkeys(GEOMETRIC, family))
        return fit.reliability()["median"].item()

    assert omega("geometric", {}) == pytest.approx(omega("negative_binomial", {f"{y} | shape": 1 for y in GEOMETRIC}))


def test_omega_does_not_take_a_new_link_for_the_logit(monkeypatch):
    monkeypatch.setattr(Logit, "normal_mixture", Ordinal.normal_mixture)
    fit = made_up("f =~ ox1 + ox2 + ox3", survey(), ordered=["ox1", "ox2", "ox3"], link="logit")
    with pytest.raises(semstan.SemstanError, match='scale="latent"'):
        fit.reliability()
    assert 0 < fit.reliability(scale="latent")["median"].item() < 1
