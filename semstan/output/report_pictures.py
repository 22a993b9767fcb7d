"""The pictures of the HTML report. Each has few panels, so that the page stays quick to make and small to send."""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from io import BytesIO
from typing import TYPE_CHECKING

from semstan.inference.posterior import Change
from semstan.output.diagrams import diagram
from semstan.output.document import Block, Paragraph, Picture
from semstan.results.checks.units import chosen_outcomes
from semstan.results.edits import has_changed
from semstan.results.fitted import Fitted
from semstan.results.smooths import all_curves

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_DIAGRAMS, MOST_TRACES, MOST_OUTCOMES = 6, 6, 9
DPI = 110  # a figure of three columns then fills the page's width
TYPES = {"svg": "image/svg+xml", "png": "image/png"}


def diagrams(fit: Fitted, labels: Mapping[str, str], prob: float) -> Iterator[Block]:
    if not diagram.available():
        yield Paragraph(diagram.NEEDS_EXTRA)
        return
    groups, standardized = fit.spec.groups, not has_changed(fit.posterior, Change.LIKELIHOOD)
    for group in groups[:MOST_DIAGRAMS] or [None]:
        drawn = diagram.diagram(fit, diagram.View(group, labels), standardized, prob)
        yield _embedded(drawn.render("svg"), "svg", drawn.caption)
    if len(groups) > MOST_DIAGRAMS:
        yield Paragraph(f"These are the first {MOST_DIAGRAMS} of {len(groups)} groups.")


def smooths(fit: Fitted, prob: float) -> Iterator[Block]:
    if (found := all_curves(fit)) and not has_changed(fit.posterior, Change.LIKELIHOOD):
        from semstan.output.plots.smooths import plot_smooths

        caption = f"Each smooth with its {100 * prob:g}% interval, at the means of the other predictors."
        yield _picture(plot_smooths(found, prob), "svg", caption)


def network(fit: Fitted, labels: Mapping[str, str], prob: float) -> Iterator[Block]:
    lagged = {row.factors for row in fit.spec.rows if len(row.lags) == 1 and not row.hidden and not row.is_zero}
    if len(lagged) > 1 and fit.spec.n_groups <= MOST_DIAGRAMS and not has_changed(fit.posterior, Change.LIKELIHOOD):
        from semstan.output.plots.network import plot_network

        yield _picture(plot_network(fit, None, None, True, prob, labels), "svg", "The lagged effects.")


def classes(fit: Fitted, prob: float) -> list[Block]:
    from semstan.output.plots.classes import plot_classes

    caption = f"Each class's means or probabilities, with their {100 * prob:g}% intervals."
    return [_picture(plot_classes(fit, None, None, None, prob), "svg", caption)]


def traces(fit: Fitted) -> list[Block]:
    from semstan.output.plots.chains import plot_trace

    caption = "Chains that have mixed lie on top of one another, without trends."
    if fit.frames > 1:
        caption += " Those of different imputed frames need not."
    return [_picture(plot_trace(fit.with_added, None, False, True, None, MOST_TRACES), "png", caption)]


def replicates(fit: Fitted, prob: float) -> list[Block]:
    from semstan.output.plots.predictive import plot_predictive

    names = chosen_outcomes(fit.spec, None)
    figure = plot_predictive(fit, names[:MOST_OUTCOMES], "distributions", None, None, prob, None, None)
    caption = "Each outcome's distribution, against those of data simulated from the model."
    if len(names) > MOST_OUTCOMES:
        caption += f" These are the first {MOST_OUTCOMES} of {len(names)}; fit.plot_predictive() shows the others."
    found: list[Block] = [_picture(figure, "png", caption)]
    if fit.spec.has_lags:
        figure = plot_predictive(fit, None, "lags", None, None, prob, None, None)
        found.append(_picture(figure, "png", "Correlations over time within a series, against those of such data."))
    return found


def _picture(figure: "Figure", form: str, caption: str) -> Picture:
    from matplotlib.pyplot import close

    figure.savefig(image := BytesIO(), format=form, dpi=DPI)
    close(figure)
    return _embedded(image.getvalue(), form, caption)


def _embedded(image: bytes, form: str, caption: str) -> Picture:
    return Picture(f"data:{TYPES[form]};base64,{b64encode(image).decode()}", caption)
