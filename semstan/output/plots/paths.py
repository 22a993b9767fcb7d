"""What a path diagram shows for one group and level, before anything has a place."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from semstan.ir.table import Node, Row, Spec
from semstan.output.document import digits_for, number

type Key = tuple[Node, ...]  # one variable, or the factors of a product


@dataclass(frozen=True)
class Shape:
    """`form` is "box", "ellipse", or "point" for a product."""

    text: str
    form: str


@dataclass(frozen=True)
class Link:
    """A `random` coefficient has a dot on it, and a random intercept one at the end of each arrow to its variable."""

    tail: Key
    head: Key
    text: str = ""
    fixed: bool = False
    measures: bool = False
    random: bool = False
    random_intercept: bool = False
    smooth: bool = False


@dataclass
class Paths:
    shapes: dict[Key, Shape] = field(default_factory=dict)
    arrows: list[Link] = field(default_factory=list)
    covariances: list[Link] = field(default_factory=list)
    variances: dict[Key, str] = field(default_factory=dict)

    @property
    def explained(self) -> set[Key]:
        return {link.head for link in self.arrows}


def paths_of(spec: Spec, texts: Sequence[str], group: int, level: int, standardized: bool) -> Paths:
    """`texts` has what to write for each row of the table."""
    paths = Paths()

    def drawn(name: str) -> Key:
        node = spec.node(name, level)
        paths.shapes.setdefault((node,), _shape(spec, node, level))
        return (node,)

    for row, value in zip(spec.rows, texts, strict=True):
        if row.hidden or row.is_zero or (row.group, row.level) != (group, level):
            continue
        text, fixed = row.random or value, not row.free and not row.random
        if row.is_smooth:
            _bend(paths, drawn(row.factors[0]), drawn(row.lhs), bool(spec.parts_above(row.outcome)))
        elif row.is_coefficient:
            factors = [drawn(name) for name in row.predictors]
            tail = factors[0] if len(factors) == 1 else _product(paths, factors)
            split = bool(spec.parts_above(row.outcome))
            paths.arrows.append(
                Link(tail, drawn(row.outcome.name), text, fixed, row.op == "=~", bool(row.random), split)
            )
        elif row.is_covariance:
            paths.covariances.append(Link(drawn(row.lhs), drawn(row.rhs), text, fixed))
        elif row.is_variance:
            paths.variances[drawn(row.lhs)] = text
        else:
            drawn(row.lhs)
    if standardized:  # the other variances are all 1
        paths.variances = {key: text for key, text in paths.variances.items() if key in paths.explained}
    return paths


def _shape(spec: Spec, node: Node, level: int) -> Shape:
    latent = spec.is_latent(node) or spec.is_cluster_part(node)
    name = node.name if node.level == level else f"{node.name} ({spec.level_name(node.level)})"
    return Shape(name, "ellipse" if latent else "box")


def _bend(paths: Paths, tail: Key, head: Key, random_intercept: bool) -> None:
    """A smooth shares one arrow with its linear part, whose row comes before it."""
    straight = [link for link in paths.arrows if (link.tail, link.head) == (tail, head)]
    paths.arrows = [link for link in paths.arrows if link not in straight]
    link = straight[0] if straight else Link(tail, head, random_intercept=random_intercept)
    paths.arrows.append(replace(link, text=f"{link.text} + s" if link.text else "s", fixed=False, smooth=True))


def _product(paths: Paths, factors: list[Key]) -> Key:
    """A dot where lines from the factors meet. A power has one line, so it is named."""
    key = tuple(sorted(node for (node,) in factors))
    if key not in paths.shapes:
        name = " × ".join(node.name for (node,) in factors) if len(set(key)) < len(key) else ""
        paths.shapes[key] = Shape(name, "point")
        paths.arrows += [Link(factor, key) for factor in dict.fromkeys(factors)]
    return key


def estimate_texts(spec: Spec, estimates: pd.DataFrame, standardized: bool) -> list[str]:
    """`estimates` has `median`, `sd`, `lower` and `upper` for each row of the table."""
    return [_text(row, own, standardized) for row, own in zip(spec.rows, estimates.itertuples(), strict=True)]


def fixed_text(value: float) -> str:
    return f" {value:g} ".replace("-", "−")


def _text(row: Row, figures: tuple, standardized: bool) -> str:
    _, _, median, sd, lower, upper = figures
    star = "*" if row.free and not row.is_variance and (lower > 0 or upper < 0) else ""
    if median == row.value and not standardized:
        return fixed_text(median)
    return number(median, digits_for(max(sd, abs(median)), usual=2)).replace("-", "−") + star
