import pytest
from made_up_fits import made_up, noise

import semstan

MODEL = "f =~ x1 + x2 + x3; y ~ f + a + b + w + a:b"
DATA = noise("x1 x2 x3 y a b w")


@pytest.fixture(scope="module")
def fit():
    return made_up(MODEL, DATA, sd=0.01, draws=10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict(DATA, outcomes=3), "outcomes takes a name or a list"),
        (lambda fit: fit.plot_predictive(names=3), "names takes a name or a list"),
        (lambda fit: fit.plot_trace(names=3), "names takes a name or a list"),
        (lambda fit: fit.item_curves(items=3), "items takes a name or a list"),
        (lambda fit: fit.simple_slopes("y", "a", hold=3), "hold takes a mapping"),
        (lambda fit: fit.simple_slopes("y", "a", hold={"w": [1, 2]}), "one number for each"),
        (lambda fit: fit.simple_slopes("y", ["a", "b"]), "is not a predictor of y"),
        (lambda _: semstan.Moments([[1.0]], 10, names=1), "names takes a list"),
        (lambda _: semstan.study("y ~ 1*x", 20, fit_options=3), "fit_options takes a mapping"),
        (lambda _: semstan.calibrate("y ~ x", 20, fit_options=3), "fit_options takes a mapping"),
        (lambda _: semstan.study("y ~ 1*x", 20, path=3), "named by its path"),
        (lambda _: semstan.study("y ~ 1*x", 20, replication=3), "Did you mean replications"),
        (lambda _: semstan.fit(MODEL, DATA, chain=2), "Did you mean chains"),
        (lambda _: semstan.fit(MODEL, DATA, burnin=200), "Write warmup="),
        (lambda _: semstan.fit("models/absent.lav", DATA), "There is no file models/absent.lav"),
        (lambda _: semstan.fit("f x1 x2", DATA), "line 1: f x1 x2"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused_by_name(fit, call, message):
    with pytest.raises(semstan.SemstanError, match=message):
        call(fit)


def test_a_string_may_name_the_file_of_a_population(tmp_path):
    (path := tmp_path / "population.lav").write_text("y ~ 0.5*x")
    assert semstan.simulate(str(path), 5, seed=1).equals(semstan.simulate("y ~ 0.5*x", 5, seed=1))
