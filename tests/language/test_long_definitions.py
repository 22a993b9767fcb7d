import numpy as np
import pytest
from densities import target_of
from made_up_fits import noise

import semstan


def test_a_long_definition_is_computed_from_the_draws_and_not_by_stan():
    fit = semstan.fit("y ~ a*x + b*z; d := a" + " + b - a*b" * 2_000, noise("y x z"), draws=50, seed=1, progress=False)
    a, b = fit.draws("a"), fit.draws("b")
    np.testing.assert_allclose(fit.draws("d"), a + 2_000 * (b - a * b), atol=1e-8)
    assert "real d " not in fit.stan_code


@pytest.mark.parametrize(("pairs", "written"), [(100, True), (190, False)])
def test_a_long_product_never_nests_deeper_than_stan_can_read(pairs, written):
    model = semstan.Model("y ~ a*x + b*z; d := a" + "*b/a" * pairs, noise("y x z"))
    assert target_of(model).engine.dimension == 4 and ("real d " in model.stan_code) == written
