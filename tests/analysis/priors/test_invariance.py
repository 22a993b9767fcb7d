"""How a column or the time scores are coded changes no conclusion under the default priors."""

import numpy as np
import pytest
from fitting import fitted
from random_analyses import KINDS, RECODINGS, twins

KEYS = ["lhs", "op", "rhs", "group", "level"]
SEEDS = {"items": 1, "latent product": 2}  # these take ten times as long as the others


def estimates(analysis, standardized, seed):
    fit = fitted(analysis.text, analysis.data, seed=seed, draws=500, **analysis.options)
    assert "default priors" not in " ".join(fit.posterior.notes)
    assert fit.posterior.sample_stats["diverging"].mean() < 0.01
    table, visible = fit.estimates(standardized=standardized), [not row.hidden for row in fit.model.spec.rows]
    draws = fit.fitted.values(standardized)[..., visible].reshape(-1, len(table))
    return table.assign(draws=list(draws.T)).query("sd > 1e-9 * abs(median)")


@pytest.mark.slow
@pytest.mark.parametrize("recoding", RECODINGS)
@pytest.mark.parametrize(("kind", "seed"), [(kind, seed) for kind in KINDS for seed in range(SEEDS.get(kind, 4))])
def test_recoding_moves_no_invariant_quantity_beyond_monte_carlo_error(kind, recoding, seed):
    pair = twins(kind, recoding, seed)
    first, second = (estimates(each, pair.standardized, own) for own, each in enumerate((pair.first, pair.second)))
    kept = first[[not pair.moved(row) for row in first.itertuples()]]
    both = kept.merge(second.replace({"rhs": pair.renamed}), on=KEYS, suffixes=("", "_twin")).set_index(KEYS)
    assert len(both) == len(kept) > 0
    assert both[["r_hat", "r_hat_twin"]].max(axis=None) < 1.03

    error = np.sqrt(1 / both.ess_bulk + 1 / both.ess_bulk_twin)  # of a mean, in posterior SDs
    z = (both["mean"] - both.mean_twin) / both.sd / error
    assert z.abs().max() < 4.5, z.abs().nlargest(3)
    for share in (0.05, 0.95):  # of the twin's draws that lie below the first one's quantile
        found = both.apply(lambda row, share=share: (row.draws_twin < np.quantile(row.draws, share)).mean(), axis=1)
        z = (found - share) / np.sqrt(share * (1 - share) * (1 / both.ess_tail + 1 / both.ess_tail_twin))
        assert z.abs().max() < 4.5, z.abs().nlargest(3)
