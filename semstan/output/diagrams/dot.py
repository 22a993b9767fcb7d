"""A diagram's nodes in Graphviz's terms, and their columns as its dot program ranks them, predictors to the left."""

from html import escape
from itertools import pairwise
from math import ceil
from textwrap import wrap
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.output.diagrams.geometry import Box
from semstan.output.diagrams.paths import Key, Link, Paths, Shape

type Routes = dict[tuple[Key, Key], Floats]

INNER_HEIGHT = 1.4  # inches kept for a variable between the columns of indicators, for its residual and its arcs
FONT, NAME_SIZE, NUMBER_SIZE = "Helvetica", 12, 10
LINE_LENGTH = {"box": 26, "ellipse": 16}  # characters, beyond which a name is broken between words
INCHES = {"box": (0.55, 0.36), "ellipse": (0.95, 0.56), "point": (0.11, 0.11)}


def half_sizes(paths: Paths) -> dict[Key, Floats]:
    """Half the width and height that each shape needs for its text."""
    graph = _graph(paths)
    graph.layout("dot")
    return {key: _half_size(node.attr) for key, node in zip(paths.shapes, graph.nodes(), strict=True)}


def ranked(paths: Paths) -> tuple[dict[Key, Box], Routes]:
    """Each variable's place, and for each arrow a route around the other variables."""
    graph, sizes = _graph(paths), half_sizes(paths)
    ids = {key: f"n{number}" for number, key in enumerate(paths.shapes)}
    left, right = _outer_columns(paths)
    crowding = np.clip(len(paths.arrows) - len(ids), 0, 10)
    inner = [link for link in paths.covariances if {link.tail, link.head} <= paths.explained - left - right]
    gap = max([1.1 + 0.2 * crowding, *(_room(link) for link in paths.arrows + inner if link.measures or link in inner)])
    items = [link.head for link in paths.arrows if link.measures]
    gap += 0.7 * (len(set(items)) < len(items))  # cross-loadings need room for their numbers
    graph.graph_attr.update(rankdir="LR", ranksep=gap, nodesep=0.2 + 0.02 * crowding)
    roomy = (
        paths.explained | set(paths.variances) | {end for link in paths.covariances for end in (link.tail, link.head)}
    )
    for key in roomy - left - right:
        graph.get_node(ids[key]).attr.update(shape="box", height=INNER_HEIGHT)
    specific = _specific_factors(paths) if not left else set()
    for key in right if specific else ():
        graph.get_node(ids[key]).attr.update(shape="box", height=INNER_HEIGHT / 2)
    for column, rank in ((left, "source"), (right, "same" if specific else "sink")):
        _stack(graph, [ids[key] for key in ids if key in column], rank)
    ways = {(link.tail, link.head): -1 if link.head in left or link.tail in specific else 1 for link in paths.arrows}
    rooms = {(link.tail, link.head): _room(link) for link in paths.arrows}
    for pair, way in ways.items():
        graph.add_edge(*(ids[key] for key in pair[::way]), dir="none", minlen=ceil(rooms[pair] / gap))
    graph.layout("dot")

    def box(key: Key, shape: Shape) -> Box:
        return Box(_points(graph.get_node(ids[key]).attr["pos"])[0], sizes[key], shape.form != "box")

    def route(pair: tuple[Key, Key], way: int) -> Floats:
        return _points(graph.get_edge(*(ids[key] for key in pair[::way])).attr["pos"])[::way]

    return {key: box(key, shape) for key, shape in paths.shapes.items()}, {p: route(p, way) for p, way in ways.items()}


def _graph(paths: Paths) -> Any:
    import pygraphviz

    graph = pygraphviz.AGraph(directed=True)
    for number, shape in enumerate(paths.shapes.values()):
        graph.add_node(f"n{number}", **node_attributes(shape))
    return graph


def _room(link: Link) -> float:
    """The inches that a line needs to show on both sides of its text."""
    return 0.4 + 0.11 * len(link.text) if link.measures else 0.5 + 0.085 * len(link.text)


def _stack(graph: Any, column: list[str], rank: str) -> None:
    """Unseen edges keep a column in the model's order."""
    graph.add_subgraph(column, rank=rank)
    graph.add_edges_from(pairwise(column), style="invis")


def _outer_columns(paths: Paths) -> tuple[set[Key], set[Key]]:
    """Indicators line up at the edges: at the left those of factors that only predict, at the right the rest."""
    indicators = {link.head for link in paths.arrows if link.measures} - {link.tail for link in paths.arrows}
    structural = [link for link in paths.arrows if not link.measures and link.head not in indicators]
    predictors = {link.tail for link in structural} - paths.explained
    right = {link.head for link in paths.arrows if link.head in indicators and link.tail not in predictors}
    return indicators - right, right


def _specific_factors(paths: Paths) -> set[Key]:
    """Those whose indicators all load on a broader factor too. A bifactor model has them across from it."""
    indicators: dict[Key, set[Key]] = {}
    for link in paths.arrows:
        indicators.setdefault(link.tail, set()).add(link.head)
    if not all(link.measures for link in paths.arrows):
        return set()
    free = {link.tail for link in paths.arrows if not link.fixed} - paths.explained
    return {factor for factor in free if any(indicators[factor] < other for other in indicators.values())}


def _half_size(attributes: Any) -> Floats:
    return 36 * np.array([attributes["width"], attributes["height"]], dtype=float)


def _points(text: str) -> Floats:
    return np.array([point.split(",") for point in text.split()], dtype=float)


def label(*lines: str) -> str:
    """Text as an HTML-like label, in which Graphviz takes nothing for markup or for an escape."""
    shown = ("".join(character if character.isprintable() else " " for character in line) for line in lines)
    return "<" + "<br/>".join(escape(line).replace("\\", "\\\\") or " " for line in shown) + ">"


def node_attributes(shape: Shape) -> dict[str, Any]:
    width, height = INCHES[shape.form]
    attributes = {"shape": shape.form, "width": width, "height": height, "margin": "0.08,0.03"}
    if shape.form == "point":
        return attributes
    lines = wrap(shape.text, LINE_LENGTH[shape.form], break_long_words=False) or [""]
    return attributes | {"label": label(*lines, *filter(None, [shape.note])), "fontname": FONT, "fontsize": NAME_SIZE}
