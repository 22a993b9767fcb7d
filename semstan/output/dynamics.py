"""What a summary adds for lags and random variances: stationarity, and how estimates were standardized."""

from collections.abc import Iterator

from semstan.numerics.series.form import is_series
from semstan.output.document import Paragraph, Section, number
from semstan.results.fitted import Fitted
from semstan.results.series.coefficients import stationarity, why_no_stationarity

NOTABLE = 0.05  # a share of the persons, or a probability


def dynamic_sections(fit: Fitted, prob: float) -> Iterator[Section]:
    spec = fit.spec
    if not is_series(spec):
        return
    if not why_no_stationarity(spec):
        yield Section("Stationarity", list(_stationarity(fit, prob)))
    sds = "stationary SDs" if spec.has_lags else "SDs"
    if spec.multilevel:
        note = f"At the within level, Std.all and R-square take each cluster's own {sds}, and are then averaged."
    else:
        note = f"Std.all and R-square take the {sds} that the model implies."
    yield Section("", [Paragraph(note)])


def _stationarity(fit: Fitted, prob: float) -> Iterator[Paragraph]:
    table, worst = stationarity(fit, prob, False), 0.0
    for line in table.to_dict("records"):
        where, interval = f" in group {line['group']}" if "group" in line else "", f"{100 * prob:g}% interval"
        if "p_not_stationary" in line:
            share = line["p_not_stationary"]
            yield Paragraph(
                f"The probability that the series{where} {'are' if fit.spec.multilevel else 'is'} not stationary is "
                f"{number(share)}. The spectral radius, which must be below 1, is {number(line['median'])} "
                f"({interval} {number(line['lower'])} to {number(line['upper'])})."
            )
        else:
            share = line["mean"]
            yield Paragraph(
                f"The share of clusters{where} whose series is not stationary is {share:.1%} ({interval} "
                f"{line['lower']:.1%} to {line['upper']:.1%})."
            )
        worst = max(worst, share)
    if worst > NOTABLE and not fit.posterior.prior_only:
        yield Paragraph(
            "Such a series has no lasting mean or variance, so distrust standardized estimates and long forecasts. "
            "Look for a trend or a shift in fit.plot_series(), and model it or take differences.",
            "warning",
        )
