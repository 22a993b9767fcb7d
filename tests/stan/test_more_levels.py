"""The conditional programs of nested and crossed levels, against an oracle that shares no code with them."""

import numpy as np
import pytest
from conditional_zoo import LEVELS, agrees_with_the_oracle, departure, level_model, nested
from densities import programs_of, target_of

import semstan
from semstan.inference.latents import latent_draws
from semstan.ir.table import Node

QUICK = ("slopes", "crossed")


@pytest.mark.parametrize("name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in LEVELS])
def test_both_programs_have_the_density_of_the_oracle(name):
    agrees_with_the_oracle(level_model(name))


def test_the_latents_of_balanced_nested_levels_are_exactly_standard_normal():
    frame = nested(classes=(2, 2, 2), rows=(3,))
    model = semstan.Model("level: 1\ny ~ x\nlevel: 2\ny ~~ y\nlevel: 3\ny ~ v", frame, cluster="school/class")
    assert departure(model, list(programs_of(model))[-1]) < 1e-3


def test_kept_latents_follow_the_order_of_the_rows_and_the_groups():
    """With all but no noise, a factor is its indicator less the clusters' parts."""
    text = "level: 1\nf =~ y\ny ~~ 1e-8*y\nlevel: 2\ny ~~ y\nlevel: 3\ny ~~ y"
    model = semstan.Model(text, nested(classes=(2, 3, 2, 2)), cluster="school/class", group="site")
    target, data = target_of(model, program=list(programs_of(model))[-1]), model.dataset
    found = latent_draws(target, target.engine.constrain(target.point(model._problem.starts, 1.0)[None, None]))
    parts = (found[node][0, 0, data.unit(node.level)] for node in (Node("f"), Node("y", 2), Node("y", 3)))
    assert np.allclose(sum(parts), data.column("y"), atol=1e-3)
