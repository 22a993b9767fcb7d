from dataclasses import replace

import pytest
from zoo import ZOO, survey, zoo_model

import semstan
from semstan.ir.table import Node
from semstan.numerics.blocks import blocks
from semstan.planning.choice import plans
from semstan.planning.searches import fewest_given
from semstan.planning.structure import Structure

PRODUCT = "f =~ x1 + x2 + x3\ng =~ m1 + m2 + m3\ny1 ~ f + g + f:g"


def names(nodes):
    return [node.name for node in nodes]


def test_a_plan_prints_what_happens_to_each_latent():
    model = semstan.Model(PRODUCT)
    assert repr(model.plan) == (
        "Given f (integrated on quadrature nodes placed for each person), all other latent variables are\n"
        "integrated out exactly.\n"
        "  method              persons\n"
        "  independent units   rows\n"
        "  integrated exactly  g\n"
        "  by quadrature       f\n"
        "  quadrature orders   3, 5, 7, 11, 19, 29, 45, 69, 105, 159, 239, 359"
    )
    assert model.plan_description == model.plan.description


def test_plans_come_fastest_first_and_end_in_one_that_samples_everything():
    found = plans(Structure(semstan.Model(PRODUCT).spec))
    assert [(plan.method, names(plan.quadrature), names(plan.sampled)) for plan in found] == [
        ("persons", ["f"], []),
        ("persons", [], ["f"]),
        ("conditional", [], ["f", "g"]),
    ]


@pytest.mark.parametrize("name", ZOO)
def test_every_plan_treats_each_latent_in_one_way(name):
    structure = zoo_model(name, clusters=15)._problem.structure
    for plan in plans(structure):
        treated = [node for node in (*plan.exact, *plan.conditioned) if not structure.is_outcome(node)]
        assert sorted(treated) == sorted(structure.latents)
        assert bool(plan.orders) == bool(plan.quadrature or plan.sites) == (plan.first_order in plan.orders)
        assert plan.unit_level == structure.spec.top_level


@pytest.mark.parametrize(
    "name", ["product", "three_way", "product_two_dimensions", "graded_bifactor", "graded_second_order", "latent_slope"]
)
def test_numpy_conditions_on_the_latents_that_stan_does(name):
    model = zoo_model(name, clusters=15)
    plan = next(plan for plan in plans(model._problem.structure) if not plan.sites)
    for units in blocks(model.spec, model.dataset):
        assert (units.plan.method, units.plan.general) == (plan.method, plan.general)
        assert {*units.plan.conditioned, *units.plan.general} == set(plan.conditioned)


def test_the_search_stays_exact_among_many_products():
    """Each `a` has two partners of its own, and `w`, the commonest factor, is multiplied by all five."""
    products = [(f"a{i}", f"b{i}{j}") for i in range(5) for j in range(2)] + [("w", f"a{i}") for i in range(5)]
    given = fewest_given([[Node(name) for name in factors] for factors in products])
    assert names(given) == [f"a{i}" for i in range(5)]


def test_what_no_plan_can_do_is_refused_for_numpy_too():
    model = semstan.Model("y1 ~ x1", survey())
    rows = tuple(replace(row, random="v") if row.op == "~1" else row for row in model.spec.rows)
    odd = replace(model.spec, rows=rows)
    for refused in (lambda: Structure(odd), lambda: next(blocks(odd, model.dataset))):
        with pytest.raises(semstan.SemstanError, match="is random"):
            refused()
