"""What all the charts share."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from semstan.ir.table import Spec

# Okabe and Ito's colours, which stay apart for colour-blind readers; with the dashes, in grey print too.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
DASHES = ("-", "--", "-.", ":")
GREY = "#777777"
MOST_PANELS = 36  # in one figure, unless the user names more


class ShownOnce(Figure):
    """A notebook shows a cell's result and then every open figure, so a figure closes as it is shown there."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}


def literal(text: object) -> str:
    """Matplotlib would read what stands between two dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def outcome_label(spec: Spec, name: str) -> str:
    """With the scale of its linear predictor."""
    family = spec.family(name)
    scale = family.link_scale or ("log mean" if family.counts else "latent response")
    return literal(name) + ("" if family.additive else f" ({scale})")


def panels(
    count: int, columns: int = 3, size: tuple[float, float] = (3.4, 2.6), **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each of `size` inches."""
    rows = ceil(count / columns)
    columns = ceil(count / rows)
    inches = size[0] * columns, size[1] * rows
    figure = plt.figure(figsize=inches, layout="constrained", FigureClass=ShownOnce)
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    for spare in grid.flat[count:]:
        spare.remove()
    for axes in grid.flat[:count]:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9, labelbottom=True)
    return figure, list(grid.flat[:count])


def density_axes(axes: Axes, **settings: Any) -> None:
    axes.set(yticks=[], ylim=(0, None), **settings)
    axes.locator_params("x", nbins=4)
    axes.spines["left"].set_visible(False)


def line_style(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": DASHES[number % len(DASHES)]}


def band(axes: Axes, x: Any, figures: Any, **style: Any) -> Any:
    """The median as a line in its interval. `figures` has columns `median`, `lower` and `upper`."""
    (line,) = axes.plot(x, figures["median"], linewidth=1.6, **style)
    axes.fill_between(x, figures["lower"], figures["upper"], color=line.get_color(), alpha=0.16, linewidth=0)
    axes.margins(x=0)
    return line


def legend(owner: Axes | Figure, lines: Sequence[Any], labels: Sequence[object], title: str = "", **place: Any) -> None:
    """Labels are set afterwards, since Matplotlib hides those that start with an underscore."""
    box = owner.legend(lines, ["."] * len(lines), title=literal(title), frameon=False, fontsize=9, **place)
    box.get_title().set_fontsize(9)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(literal(label))
