import pytest
from hypothesis import HealthCheck, given, settings
from model_text import model_text
from random_models.strategies import damaged_models, models
from spec_helpers import build

from semstan.analysis.identification.diagnosis import problem
from semstan.errors import SemstanError

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


def reprinted(spec, options):
    return build(model_text(spec), None, link=options.get("link", "probit"), families=options.get("families"))


def prints_and_parses_to_the_same(model):
    spec = build(model.text, None, **model.options)
    assert reprinted(spec, model.options) == spec
    assert problem(spec) is None


def is_refused_or_sound(model):
    try:
        spec = build(model.text, None, **model.options)
    except SemstanError as error:
        assert str(error)
        return
    assert list(spec.holders) == list(range(len(spec.holders)))
    assert all((row.value is None) == row.free for row in spec.rows)
    assert isinstance(problem(spec), SemstanError | None)
    assert all("\n" not in line for line in list(spec.equations))


@pytest.mark.parametrize("count", [120, pytest.param(1000, marks=pytest.mark.slow)])
def test_a_valid_model_is_identified_and_survives_printing(count):
    settings(seeded, max_examples=count)(given(models())(prints_and_parses_to_the_same))()


@pytest.mark.parametrize("count", [300, pytest.param(3000, marks=pytest.mark.slow)])
def test_damage_gives_a_semstan_error_and_nothing_else(count):
    settings(seeded, max_examples=count)(given(damaged_models())(is_refused_or_sound))()


@pytest.mark.parametrize(
    "text",
    [
        "f =~ x1 + x2 + x3; ghost =~ 0; ghost ~~ 1*ghost; f ~ 0.5*ghost",
        "level: 1\ny ~ x + x2\nlevel: 2\ny ~ x + w1",
        "level: 1\ny1 + y2 ~ x",
        "group: A\nf =~ x1 + x2 + x3 + x4\ngroup: B\nf =~ x1 + x2 + x3",
        "y1 ~ x; y1 ~~ v1*y1; y2 ~~ v2*y2; v1 + v2 == 1",
        "y ~ a*x1 + b*x2; d := -a^2 - (b - a) / (a*b) - (a^b)^2 + (-a)^2 + a*-b + min(a, b, 1e-3)",
    ],
)
def test_unusual_models_survive_printing(text):
    spec = build(text, None)
    assert reprinted(spec, {}) == spec
