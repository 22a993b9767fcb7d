"""What a path diagram shows for one group and level, before anything has a place."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from semstan.ir.classes import slots_of
from semstan.ir.dynamics import lagged_node
from semstan.ir.table import CLASS, Node, Spec
from semstan.output.diagrams.texts import growth_factors

type Key = tuple[Node, ...]  # one variable, or the factors of a product


@dataclass(frozen=True)
class Shape:
    """`form` is "box", "ellipse", or "point" for a product. A `note` stands below the name."""

    text: str
    form: str
    note: str = ""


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

    @property
    def ends(self) -> tuple[Key, Key]:
        return self.tail, self.head


@dataclass
class Paths:
    shapes: dict[Key, Shape] = field(default_factory=dict)
    arrows: list[Link] = field(default_factory=list)
    covariances: list[Link] = field(default_factory=list)
    variances: dict[Key, str] = field(default_factory=dict)
    growth: set[Key] = field(default_factory=set)
    lagged: dict[Key, tuple[Key, int]] = field(default_factory=dict)  # each one's variable and lag
    of_series: bool = False

    @property
    def explained(self) -> set[Key]:
        return {link.head for link in self.arrows}

    def neighbours(self, key: Key) -> set[Key]:
        """Those that an arrow joins it to."""
        return {end for link in self.arrows if key in link.ends for end in link.ends} - {key}


def paths_of(
    spec: Spec, texts: Sequence[str | None], group: int, level: int, standardized: bool, labels: Mapping[str, str]
) -> Paths:
    """`texts` has what to write for each row of the table, or None to leave the row out."""
    growth = growth_factors(spec)
    paths = Paths(growth={(node,) for node in growth if node.level == level}, of_series=spec.has_lags)
    means: dict[Key, str] = {}
    random = {part for row in spec.rows if row.random for part in spec.random_nodes(row)}

    def drawn(name: str, lag: int = 0) -> Key:
        node = spec.node(name, level)
        shape = _shape(spec, node, level, labels)
        if lag:
            paths.lagged[lagged_node(node, lag),] = (node,), lag
            node, shape = lagged_node(node, lag), replace(shape, text=f"{shape.text} (t − {lag})")
        paths.shapes.setdefault((node,), shape)
        return (node,)

    for row, text in zip(spec.rows, texts, strict=True):
        is_time_score = row.op == "=~" and Node(row.lhs, row.level) in growth
        is_absent = row.hidden or (row.is_zero and not is_time_score)
        if text is None or is_absent or (row.group, row.level) != (group, level):
            continue
        fixed = not row.free and not row.random
        if row.is_smooth:
            _bend(paths, drawn(row.factors[0]), drawn(row.lhs), bool(spec.parts_above(row.outcome)))
        elif row.is_coefficient:
            factors = [drawn(name, lag) for name, lag in zip_longest(row.predictors, row.lags)]
            tail = factors[0] if len(factors) == 1 else _product(paths, factors)
            split = bool(spec.parts_above(row.outcome))
            paths.arrows.append(
                Link(tail, drawn(row.outcome.name), text, fixed, row.op == "=~", bool(row.random), split)
            )
        elif row.is_covariance:
            paths.covariances.append(Link(drawn(row.lhs), drawn(row.rhs), text, fixed))
        elif row.is_variance:
            paths.variances[drawn(row.lhs)] = f"exp({row.random})" if row.random else text
        elif row.op == "~1" and spec.is_latent(row.outcome) and row.outcome not in {*random, spec.membership}:
            means[drawn(row.lhs)] = text.strip()
        elif row.lhs not in spec.owners or spec.owners[row.lhs] in spec.nominal:
            drawn(row.lhs)
    for cause, effect in _of_class(spec, group, level):
        if not any(link.ends == (drawn(cause), drawn(effect)) for link in paths.arrows):
            paths.arrows.append(Link(drawn(cause), drawn(effect), measures=cause == CLASS and effect in spec.observed))
    for key, text in means.items():
        paths.shapes[key] = replace(paths.shapes[key], note=f"{'α' if key in paths.explained else 'M'} = {text}")
    if standardized:  # the other variances are all 1
        paths.variances = {key: text for key, text in paths.variances.items() if key in paths.explained}
    return paths


def _of_class(spec: Spec, cell: int, level: int) -> Iterator[tuple[str, str]]:
    """The arrows into the latent class from its predictors, and from it to what differs between classes."""
    for own in slots_of(spec, [spec.group_of(cell)]) if spec.classes > 1 else ():
        rows = [spec.rows[index] for index in own if index >= 0 and not spec.rows[index].is_zero]
        if not rows or rows[0].hidden:
            continue
        row, differs = rows[0], len(rows) < spec.classes or len({(one.parameter, one.value) for one in rows}) > 1
        if spec.is_membership(row) and row.is_coefficient and row.level == level and not spec.class_of(cell):
            yield from ((name, CLASS) for name in row.predictors)
        is_here = level == min(row.level, spec.class_level) and row.outcome.name in spec.level(level)
        if differs and is_here and not spec.is_membership(row):
            yield CLASS, row.outcome.name


def _shape(spec: Spec, node: Node, level: int, labels: Mapping[str, str]) -> Shape:
    latent = spec.is_unobserved(node)
    where = "" if node.level == level else f" ({spec.level_name(node.level)})"
    return Shape(labels.get(node.name, node.name) + where, "ellipse" if latent else "box")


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
        name = " × ".join(paths.shapes[one].text for one in factors) if len(set(key)) < len(key) else ""
        paths.shapes[key] = Shape(name, "point")
        paths.arrows += [Link(factor, key) for factor in dict.fromkeys(factors)]
    return key
