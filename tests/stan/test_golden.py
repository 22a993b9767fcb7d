"""Whole programs, to be read. After a deliberate change run `UPDATE_GOLDEN=1 pytest tests/stan/test_golden.py`."""

import os
from pathlib import Path

import pytest
from zoo import zoo_model

BOTH_FORMS = ("cfa", "mimic", "feedback", "single_indicator", "groups", "holes", "product", "graded", "latent_slope")
MARGINAL = (
    *("woodbury", "effects", "ties", "groups_covariates", "groups_similar", "product_holes_groups", "item_bias"),
    *("graded_covariates", "graded_bifactor", "mixed_types", "heavy_tails", "graded_three_factors", "fixed_threshold"),
    *("probit_mediator", "random_intercept", "random_slope", "two_level_holes", "within_product"),
)
PROGRAMS = {name: (name, {}) for name in BOTH_FORMS + MARGINAL}
PROGRAMS |= {f"{name}_conditional": (name, {"form": "conditional"}) for name in BOTH_FORMS}
PROGRAMS |= {
    f"cfa_{way}": ("cfa", {"form": "conditional", "latent_covariance": way}) for way in ("correlation", "covariance")
}
FOLDER = Path(__file__).parent / "golden"


@pytest.mark.parametrize("file", PROGRAMS)
def test_the_program_is_the_golden_one(file):
    name, options = PROGRAMS[file]
    code, path = zoo_model(name, **options).stan_code, FOLDER / f"{file}.stan"
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(code, encoding="utf-8")
    assert code == path.read_text(encoding="utf-8")


def test_no_golden_program_is_left_over():
    assert {path.stem for path in FOLDER.iterdir()} == set(PROGRAMS)
