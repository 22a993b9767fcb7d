"""A path diagram with estimates or with symbols, as SVG, PNG or PDF."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import count
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError, mapped, one_of, whole
from semstan.ir.classes import pooled
from semstan.ir.table import Spec
from semstan.output.diagrams.column_layout import ColumnLayout
from semstan.output.diagrams.dot import FONT, NAME_SIZE, NUMBER_SIZE, half_sizes, label, node_attributes
from semstan.output.diagrams.free_layout import FreeLayout
from semstan.output.diagrams.geometry import shortened
from semstan.output.diagrams.layout import Drawing, Layout, Stroke
from semstan.output.diagrams.paths import Key, Paths, paths_of
from semstan.output.diagrams.placement import placed
from semstan.output.diagrams.series import across_occasions, in_a_ring, thin_covariances
from semstan.output.diagrams.texts import estimate_texts, growth_factors, symbol_texts, with_moderators, without_small
from semstan.output.diagrams.timeline import along_time
from semstan.output.files import PathLike, replacing, suffix_of
from semstan.output.labels import LabelsLike, labels_for
from semstan.results.fitted import Fitted
from semstan.results.quantities import group_number

FORMATS = {"svg": "", "png": "-Gdpi=200", "pdf": ""}
ARROW_SIZE = 0.7
TIP_LENGTHS = {"none": 0.0, "normal": 10 * ARROW_SIZE + 1, "dotnormal": 18 * ARROW_SIZE + 1}
GAP = 22.0
NEEDS_EXTRA = "Path diagrams need pygraphviz, the optional extra `diagram`. Install it with: pip install pygraphviz"


@dataclass(frozen=True, repr=False)
class Diagram:
    """`source` is Graphviz text in which everything has its place (`neato -n2`); `caption` explains the marks."""

    source: str
    caption: str

    def render(self, form: str) -> bytes:
        import pygraphviz

        return pygraphviz.AGraph(string=self.source).draw(format=form, prog="nop2", args=FORMATS[form])

    def save(self, path: PathLike) -> None:
        picture = self.render(diagram_format(path))
        with replacing(path) as scratch:
            scratch.write_bytes(picture)

    def saved(self, path: PathLike | None) -> "Diagram":
        """Itself, written to `path` if there is one."""
        if path is not None:
            self.save(path)
        return self

    def _repr_svg_(self) -> str:
        return self.render("svg").decode()

    def __repr__(self) -> str:
        return f'Path diagram; write it with .save("diagram.pdf"). {self.caption}'


def diagram_format(path: PathLike) -> str:
    return suffix_of(path, tuple(FORMATS), "A diagram")


def available() -> bool:
    return find_spec("pygraphviz") is not None


@dataclass(frozen=True)
class View:
    """What a user may choose of any diagram."""

    group: str | None = None
    labels: LabelsLike = None
    positions: Mapping[str, tuple[float, float]] | None = None
    latent_class: int | None = None


def diagram(fit: Fitted, view: View, standardized: bool, prob: float, min_loading: float | None = None) -> Diagram:
    texts, omitted = without_small(fit, estimate_texts(fit, standardized, prob), min_loading, prob)
    what = f"{'Standardized' if standardized else 'Unstandardized'} posterior medians"
    notes = [f"An asterisk means that the {100 * prob:g}% interval excludes zero.", *omitted]
    if standardized and growth_factors(fit.spec):
        notes.append("Time scores and the growth factors' means are unstandardized.")
    view = replace(view, labels=labels_for(view.labels, fit.datasets))
    return _diagram(fit.spec, texts, view, standardized, what, notes)


def model_diagram(spec: Spec, symbols: Sequence[str], view: View) -> Diagram:
    """`symbols` has the program's name for each row of the table."""
    what = "The parameters by their labels, or as the Stan program names them"
    notes = ["Observed variables' intercepts and thresholds are not drawn."]
    if any(row.shrunk for row in spec.rows):
        notes.append("Nor are the paths under a shrinkage prior.")
    return _diagram(spec, symbol_texts(spec, symbols), view, False, what, notes)


def _diagram(
    spec: Spec, texts: Sequence[str | None], view: View, standardized: bool, what: str, notes: Sequence[str]
) -> Diagram:
    """`what` says what the texts are, and `notes` how to read them."""
    if not available():
        raise SemstanError(NEEDS_EXTRA)
    import pygraphviz

    number = _cell(spec, view)
    labels = labels_for(view.labels)
    texts = with_moderators(spec, texts, labels)
    if any(row.moderation and not row.hidden and row.moderation.op in ("=~", "~", "~~") for row in spec.rows):
        notes = [*notes, "In brackets is a moderator's effect: for a variance on its log, for a correlation on its z."]
    if spec.random_variances:
        notes = [*notes, "A variance in exp() is random, and the variable inside is its log."]
    levels = [paths_of(spec, texts, number, level, standardized, labels) for level in spec.level_numbers]
    notes = [*notes, *(note for paths in levels for note in thin_covariances(paths))]
    positions = _checked_positions(view.positions, levels)
    titles = [spec.level_name(level) for level in spec.level_numbers] if spec.multilevel else [""]
    drawings = {
        title: layout_of(paths, positions).draw() for title, paths in zip(titles, levels, strict=True) if paths.shapes
    }
    page = _Page(pygraphviz.AGraph(directed=True, strict=False, outputorder="edgesfirst", pad=0.15))
    page.stack(drawings)
    where = spec.where(number)
    if spec.classes > 1:
        notes = [*notes, "Arrows from class go to the variables whose distribution differs between classes."]
        if spec.class_of(number) and any(row.is_coefficient and spec.is_membership(row) for row in spec.rows):
            notes = [*notes, "Those into it are for the log odds of this class against the first."]
    return Diagram(page.graph.string(), " ".join([f"{what}{where}.", *notes, *_marks(levels)]))


def _cell(spec: Spec, view: View) -> int:
    """The first group and class, unless others are chosen. A cell's own name chooses both."""
    if view.latent_class is None and spec.classes > 1 and view.group in spec.groups:
        return spec.groups.index(view.group)
    latent_class = whole("latent_class", 1 if view.latent_class is None else view.latent_class)
    if latent_class > spec.classes:
        raise SemstanError(f"There is no latent class {latent_class}: the model has {spec.classes}.")
    return spec.cell(group_number(pooled(spec), view.group) or 0, latent_class - 1)


def layout_of(paths: Paths, positions: Mapping[str, tuple[float, float]]) -> Layout:
    """By the user's positions, or along time, or else from predictors to outcomes."""
    given: dict[Key, tuple[float, float]]
    given = {key: positions[key[0].name] for key in paths.shapes if len(key) == 1 and key[0].name in positions}
    if places := given or (across_occasions(paths) or in_a_ring(paths) if paths.of_series else along_time(paths)):
        return FreeLayout(paths, placed(paths, places, half_sizes(paths)))
    return ColumnLayout(paths)


def _checked_positions(given: object, levels: list[Paths]) -> dict[str, tuple[float, float]]:
    names = [key[0].name for paths in levels for key in paths.shapes]
    positions = {}
    for name, position in mapped("positions", given, '{"x": (0, 0), "m": (1, 1)}').items():
        one_of(name, names, "a variable of this diagram")
        try:
            x, y = np.asarray_chkfinite(position, dtype=float)
            positions[name] = float(x), float(y)
        except (TypeError, ValueError) as error:
            raise SemstanError(f"The position of {name} must be two numbers, x and y, not {position!r}.") from error
    return positions


def _marks(levels: list[Paths]) -> list[str]:
    links = [link for paths in levels for link in paths.arrows + paths.covariances]
    notes = [shape.note for paths in levels for shape in paths.shapes.values()]
    marks = {
        "Dashed paths are fixed.": any(link.fixed for link in links),
        "A dot where lines meet is their product.": any(len(link.head) > 1 for link in links),
        "An s on a path is a smooth curve, after its linear part.": any(link.smooth for link in links),
        "A dot on a path is a random coefficient; a number there is its mean.": any(link.random for link in links),
        "M is a latent variable's mean.": any(note.startswith("M") for note in notes),
        "α is a latent variable's intercept.": any(note.startswith("α") for note in notes),
        "A dot at an arrow's end is a random intercept.": any(link.random_intercept for link in links),
    }
    return [text for text, used in marks.items() if used]


class _Page:
    """A Graphviz graph in which every node and edge is given its position."""

    def __init__(self, graph: Any) -> None:
        self.graph = graph
        self.ids = (f"n{number}" for number in count())

    def stack(self, drawings: dict[str, Drawing]) -> None:
        """The levels one above the other, centred, with a line between them."""
        bounds = [drawing.bounds() for drawing in drawings.values()]
        half_width = max(high[0] - low[0] for low, high in bounds) / 2
        top = 0.0
        for (title, drawing), (low, high) in zip(drawings.items(), bounds, strict=True):
            if top:
                self._stroke(Stroke(np.linspace((-half_width, top), (half_width, top), 4), ("none", "none"), True))
            if title:
                markup = f"<<i>{label(title[0].upper() + title[1:])[1:-1]}</i>>"
                self._text(markup, np.array([-half_width + 3.5 * len(title), top - GAP / 1.5]), NAME_SIZE)
                top -= 1.5 * GAP
            self._drawing(drawing, np.array([-(low[0] + high[0]) / 2, top - high[1]]))
            top -= high[1] - low[1] + GAP

    def _drawing(self, drawing: Drawing, shift: Floats) -> None:
        for shape, box in drawing.shapes:
            self._node(box.centre + shift, **node_attributes(shape))
        for text, box in drawing.texts:
            self._text(label(text), box.centre + shift, NUMBER_SIZE)
        for stroke in drawing.strokes:
            self._stroke(Stroke(stroke.curve + shift, stroke.ends, stroke.dashed))

    def _node(self, centre: Floats, **attributes: Any) -> str:
        self.graph.add_node(name := next(self.ids), pos=_position(centre), **attributes)
        return name

    def _text(self, markup: str, centre: Floats, size: int) -> None:
        paper = {"style": "filled", "fillcolor": "white", "margin": "0.035,0", "width": 0, "height": 0}
        self._node(centre, label=markup, shape="plaintext", fontname=FONT, fontsize=size, **paper)

    def _stroke(self, stroke: Stroke) -> None:
        (back, tip), curve = stroke.ends, stroke.curve
        line = shortened(shortened(curve, TIP_LENGTHS[tip])[::-1], TIP_LENGTHS[back])[::-1]
        tips = [f"{mark},{_position(curve[end])}" for mark, end in (("s", 0), ("e", -1)) if stroke.ends[end] != "none"]
        ends = [self._node(point, shape="point", style="invis") for point in (curve[0], curve[-1])]
        style = {"style": "dashed" if stroke.dashed else "solid", "arrowsize": ARROW_SIZE, "penwidth": 0.9}
        position = " ".join([*tips, *map(_position, line)])
        self.graph.add_edge(*ends, pos=position, dir="both", arrowtail=back, arrowhead=tip, **style)


def _position(point: Floats) -> str:
    return f"{point[0]:.2f},{point[1]:.2f}"
