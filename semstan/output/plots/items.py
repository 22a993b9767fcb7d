"""Item characteristic curves and information."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from semstan.output.plots.style import COLOURS, band, legend, line_style, literal, panels
from semstan.results.quantities import cell_name

MOST_NAMED = 14  # lines that a legend can tell apart
PLACES = "group", "level", "latent_class"


def plot_items(curves: pd.DataFrame) -> Figure:
    """A panel for each item, factor and group."""
    parts = list(_parts(curves, "item"))
    figure, grid = panels(len(parts), columns=3 if len(parts) <= 9 else 5)
    categories = {tuple(part["category"].dropna().unique()) for part in parts if part["category"].notna().all()}
    for axes, part in zip(grid, parts, strict=True):
        axes.set(title=_title(part, part["item"].iloc[0]), xlabel=_theta(part))
        names = list(part["category"].dropna().unique())
        if len(expected := part[part["category"].isna()]):
            band(axes, expected["theta"], expected, color=COLOURS[0])
            axes.set_ylabel("Expected value", color=COLOURS[0] if names else "black")
            for name in names:  # 0, where it has a logit
                _category(other := axes.twinx(), part, name, 1)
                other.set_ylabel(f"Probability of {name}", color=COLOURS[1])
                other.set_ylim(0, 1)
        elif len(names) == 2:
            _category(axes, part, names[1], 0)
            axes.set(ylabel=literal(f"Probability of {names[1]}"), ylim=(0, 1))
        else:
            lines = [_category(axes, part, name, number) for number, name in enumerate(names)]
            axes.set(ylabel="Probability", ylim=(0, 1))
            if len(categories) > 1:
                legend(axes, lines, names, loc="center left", bbox_to_anchor=(1, 0.5))
            elif not figure.legends:
                legend(figure, lines, names, "Category", loc="outside right center")
    return figure


def plot_by_moderator(scores: pd.DataFrame) -> Figure:
    """A panel for each item, factor and group, with a curve for each combination of the moderators' values."""
    parts, keys = list(_parts(scores, "item")), list(scores.columns)
    moderators = [name for name in keys[keys.index("item") + 1 : keys.index("theta")] if name not in PLACES]
    figure, grid = panels(len(parts), columns=3 if len(parts) <= 9 else 5)
    for axes, part in zip(grid, parts, strict=True):
        axes.set(title=_title(part, part["item"].iloc[0]), xlabel=_theta(part), ylabel="Expected score")
        curves = dict(list(part.groupby(moderators, sort=False)))
        lines = [band(axes, own["theta"], own, **line_style(k)) for k, own in enumerate(curves.values())]
        names = [", ".join(f"{one:.5g}" if isinstance(one, float) else str(one) for one in key) for key in curves]
        if "group" in keys or "latent_class" in keys:  # each has typical values of its own
            legend(axes, lines, names, ", ".join(moderators))
        elif not figure.legends:
            legend(figure, lines, names, ", ".join(moderators), loc="outside right center")
    return figure


def _category(axes: Axes, part: pd.DataFrame, name: str, number: int) -> object:
    own = part[part["category"] == name]
    return band(axes, own["theta"], own, **line_style(number))


def plot_information(items: pd.DataFrame, tests: pd.DataFrame) -> Figure:
    """A row for each factor and group: its items' medians, and the whole test with its band."""
    pairs = list(zip(_parts(items), _parts(tests), strict=True))
    figure, grid = panels(2 * len(pairs), columns=2, size=(4.9, 3.2))
    for left, right, (own, test) in zip(grid[::2], grid[1::2], pairs, strict=True):
        curves = dict(list(own.groupby("item", sort=False)))
        lines = [left.plot(c["theta"], c["median"], **line_style(k))[0] for k, c in enumerate(curves.values())]
        if len(lines) <= MOST_NAMED:
            legend(left, lines, list(curves), loc="center left", bbox_to_anchor=(1, 0.5))
        band(right, test["theta"], test, color=COLOURS[0])
        for axes, title, top in ((left, "Items", own["median"].max()), (right, "Test", test["upper"].max())):
            axes.set(title=_title(own, title), xlabel=_theta(own), ylabel="Information", ylim=(0, 1.08 * top))
            axes.margins(x=0)
    return figure


def _parts(table: pd.DataFrame, *by: str) -> Iterator[pd.DataFrame]:
    keys = [name for name in (*PLACES, "factor", *by) if name in table]
    return (part for _, part in table.groupby(keys, sort=False))


def _title(part: pd.DataFrame, name: str) -> str:
    where = cell_name(part.iloc[0].to_dict())
    return literal(f"{name} [{where}]" if where else name)


def _theta(part: pd.DataFrame) -> str:
    return literal(f"{part['factor'].iloc[0]} (standardized)")
