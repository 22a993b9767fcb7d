import pytest
from brute_force import prepared, some_data
from model_kinds import example

from semstan.numerics.blocks import blocks


def chosen(spec, dataset):
    return [[node.name for own in units.levels for node in own.plan.conditioned] for units in blocks(spec, dataset)]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("incomplete factor", [[]]),
        ("latent times observed", [[]]),
        ("product", [["X"]]),
        ("two squares", [["X", "Z"]]),
        ("random intercept and slope", [[]]),
        ("latent slope", [["s"]]),
        ("two-level items", [["g", "f"]]),
        ("probit covaries", [["f", "u1", "u2"]]),
    ],
)
def test_the_fewest_variables_are_integrated_numerically(kind, expected):
    spec, _, dataset = example(kind)
    assert chosen(spec, dataset) == expected


def test_only_rows_that_lack_both_factors_of_a_product_need_quadrature():
    spec, _, dataset = example("missing factors")
    assert [list(units.places) for units in blocks(spec, dataset) if units.plan.dimensions] == [[1]]


def test_a_moderator_that_products_share_is_chosen():
    frame = some_data(12, normal="a b c d e f y")
    assert chosen(*prepared("A =~ a + b\nB =~ c + d\nW =~ e + f\ny ~ A:W + B:W", frame)) == [["W"]]


def test_a_general_factor_separates_the_others():
    text = "f =~ a + b\ng =~ c + d\nh =~ e + i\nk =~ j + l\ngeneral =~ f + g + h + k"
    (units,) = blocks(*prepared(text, some_data(12, ordinal="a b c d e i j l"), ordered=True))
    assert [node.name for node in units.plan.general] == ["general"]
