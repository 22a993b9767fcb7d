import numpy as np
from made_up_fits import noise

import semstan


def test_a_long_definition_is_computed_from_the_draws_and_not_by_stan():
    fit = semstan.fit("y ~ a*x + b*z; d := a" + " + b - a*b" * 2_000, noise("y x z"), draws=50, seed=1, progress=False)
    a, b = fit.draws("a"), fit.draws("b")
    np.testing.assert_allclose(fit.draws("d"), a + 2_000 * (b - a * b), atol=1e-8)
    assert "real d " not in fit.stan_code
