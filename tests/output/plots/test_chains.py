import matplotlib.pyplot as plt
import numpy as np
import pytest
from made_up_fits import SCHOOLS, made_up, noise

from semstan import SemstanError
from semstan.inference.posterior import WarmupDraws
from semstan.ir.table import Node

FACTOR = "visual =~ x1 + x2 + x3"
RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    """Five rows whose labels are not their places, with 7 draws of warmup."""
    data, options = SCHOOLS[:5].set_axis([30, 3, 1, "a]b", 8]), {"sd": 0.05, "form": "conditional"}
    early = made_up(FACTOR, data, draws=7, **options).posterior
    warmup = WarmupDraws(early.values, early.sample_stats, {Node("visual"): RNG.normal(size=(4, 7, 5))})
    kept = {"latents": {Node("visual"): RNG.normal(size=(4, 50, 5))}, "warmup_draws": warmup}
    return made_up(FACTOR, data, draws=50, posterior=kept, **options)


def lines(axes):
    return np.array([line.get_ydata() for line in axes.lines[:4]])


def test_a_trace_starts_with_the_shaded_warmup(fit):
    latent, loading, odd = fit.plot_trace(["visual[3]", "visual =~ x2", "visual[a]b]"]).axes
    parts = (fit.idata[group]["visual"].isel(row=1) for group in ("warmup_latents", "latents"))
    np.testing.assert_array_equal(lines(latent), np.hstack(list(parts)))
    np.testing.assert_array_equal(lines(loading)[:, 7:].ravel(), fit.draws("visual =~ x2"))
    assert [axes.get_title() for axes in (latent, odd)] == ["visual[3]", "visual[a]b]"]
    assert loading.patches[0].get_width() == 7


def test_a_trace_may_leave_out_the_warmup_or_the_end(fit):
    (axes,) = fit.plot_trace("visual =~ x2", standardized=True, warmup=False, first=20).axes
    np.testing.assert_array_equal(lines(axes), fit.draws("visual =~ x2", True).reshape(4, 50)[:, :20])
    assert not axes.patches


def test_the_autocorrelation_is_each_chain_s_own(fit):
    (axes,) = fit.plot_autocorrelation("visual[30]", lags=5).axes
    draws = fit.idata["latents"]["visual"].isel(row=0).to_numpy()
    centred = draws - draws.mean(axis=1, keepdims=True)
    expected = [(centred[:, lag:] * centred[:, : 50 - lag]).sum(axis=1) / (centred**2).sum(axis=1) for lag in range(6)]
    np.testing.assert_allclose(lines(axes), np.transpose(expected), atol=1e-12)


def test_a_cluster_is_named_by_its_id_and_a_shared_name_by_its_level():
    text, draws = "level: 1\nf =~ x + y + z\nlevel: 2\nf =~ x + y + z", RNG.normal(size=(4, 10, 12))
    data, kept = noise("x y z").assign(c=lambda frame: frame.c + 100), {"latents": {Node("f", 2): draws}}
    fit = made_up(text, data, cluster="c", form="conditional", posterior=kept)
    np.testing.assert_array_equal(lines(fit.plot_trace("f [between][102]").axes[0]), draws[..., 2])
    with pytest.raises(SemstanError, match="Say which level"):
        fit.plot_trace("f[102]")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("visual[2]",), "No unit .* the id 2"), (("visual",), r"as in visual\[30\]"), (("visual[3]", True), "as it was")],
)
def test_a_badly_named_latent_is_refused(fit, arguments, message):
    with pytest.raises(SemstanError, match=message):
        fit.plot_autocorrelation(*arguments)


def test_the_marginal_form_has_no_latents_to_show():
    with pytest.raises(SemstanError, match='form="conditional"'):
        made_up(FACTOR, SCHOOLS).plot_trace("visual[3]")
