"""The paths from a predictor to an outcome, and which of them have an effect that their coefficients give."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from semstan.errors import SemstanError, one_of
from semstan.ir.equations import Equations, Term, ancestors, causal_order, equations
from semstan.ir.families import LATENT_LINK
from semstan.ir.grouping import grouped, reachable
from semstan.ir.table import Node, Row, Spec
from semstan.results.quantities import node_name, place

type Path = tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Graph:
    """One group's written regressions and loadings. Those that only complete the model of covariates are no paths."""

    spec: Spec
    group: int

    @cached_property
    def system(self) -> Equations:
        def is_path(term: Term) -> bool:
            return term.row is None or _is_written(self.spec.rows[term.row])

        whole = equations(self.spec, self.group)
        if self.spec.has_lags:  # an effect on the rows would spread over the later occasions
            whole |= {node: replace(own, terms=[]) for node, own in whole.items() if node.is_row_level}
        return {node: replace(own, terms=list(filter(is_path, own.terms))) for node, own in whole.items()}

    @cached_property
    def order(self) -> list[tuple[Node, ...]]:
        return causal_order(self.system)

    @cached_property
    def random(self) -> set[Node]:
        """The random coefficients."""
        return {term.factors[-1] for own in self.system.values() for term in own.terms if term.row is None}

    @cached_property
    def children(self) -> dict[Node, list[Node]]:
        return grouped((parent, node) for block in self.order for node in block for parent in self.parents(node))

    def parents(self, node: Node) -> list[Node]:
        return self.system[node].predictors if node in self.system else []

    def descendants(self, node: Node) -> set[Node]:
        return reachable([node], lambda current: self.children.get(current, ()))


def _is_written(row: Row) -> bool:
    """The hidden rows of `data()` and of tied moderations are the user's too."""
    return row.span is not None and (not row.hidden or row.moderation is not None)


@dataclass(frozen=True, eq=False)
class Pair:
    """A predictor and an outcome. An effect on an outcome of several levels is the sum of those on its `parts`."""

    graph: Graph
    predictor: Node
    parts: tuple[Node, ...]

    @cached_property
    def downstream(self) -> set[Node]:
        return self.graph.descendants(self.predictor)

    @cached_property
    def upstream(self) -> set[Node]:
        return set(self.parts).union(*(ancestors(self.graph.system, part) for part in self.parts))

    @cached_property
    def nodes(self) -> set[Node]:
        """Those on a path, with both ends."""
        return (self.downstream & self.upstream) | {self.predictor}

    @property
    def outcome(self) -> Node:
        """The part at the predictor's level, or else the nearest."""
        return next((part for part in self.parts if part.level == self.predictor.level), self.parts[-1])

    @property
    def mediators(self) -> list[Node]:
        return sorted(self.nodes - {self.predictor, *self.parts})

    @property
    def is_mediated(self) -> bool:
        """By more than a random coefficient, which makes the predictor a moderator."""

        def onward(node: Node) -> list[Node]:
            return [child for child in self.graph.children.get(node, ()) if child not in self.graph.random]

        return not reachable(onward(self.predictor), onward).isdisjoint(self.parts)

    def paths(self, start: Path = ()) -> Iterator[Path]:
        """Those that visit no variable twice."""
        path = start or (self.predictor,)
        if path[-1] in self.parts:
            yield path
        for child in self.graph.children.get(path[-1], ()):
            if child in self.nodes and child not in path:
                yield from self.paths((*path, child))

    def name(self, node: Node) -> str:
        """With its level only if that is not the predictor's."""
        return node.name if node.level == self.predictor.level else node_name(self.graph.spec, node)

    @property
    def key(self) -> dict[str, object]:
        names = {"predictor": self.predictor.name, "outcome": self.outcome.name}
        if len(self.parts) == 1:
            names["outcome"] = self.name(self.outcome)
        return names | place(self.graph.spec, self.graph.group, self.predictor.level)

    @property
    def scale(self) -> str:
        """What changes, with a word on any other variable that counts by its latent response."""
        spec, name = self.graph.spec, self.outcome.name
        family = spec.family(name)
        link = "log mean" if family.counts else "latent response" if family.latent_response else "log odds"
        words = [name if family.additive else f"{family.link_scale or link} of {name}"]
        if responses := [node.name for node in self.mediators if spec.family(node.name).latent_response]:
            words.append(f"through the latent response of {', '.join(dict.fromkeys(responses))}")
        if spec.family(self.predictor.name).latent_response:
            words.append(f"per unit of the latent response of {self.predictor.name}")
        return ", ".join(words)

    def refusal(self, reason: str) -> SemstanError:
        return SemstanError(
            f"The effect of {self.predictor.name} on {self.outcome.name} is no product of coefficients: {reason} "
            "Other effects can be chosen by their outcome and predictor."
        )

    def require_products(self) -> None:
        spec, system = self.graph.spec, self.graph.system
        for node in sorted(self.upstream):
            family, whole = spec.family_at(node), {node, *spec.parts_above(node)}
            by_value = not family.normal_residual and not self.upstream.isdisjoint(self.graph.children.get(node, ()))
            is_moved = node in self.nodes - {self.predictor} or (whole - {node}) & (self.downstream | {self.predictor})
            if by_value and is_moved and not family.additive:
                other = f'link="{LATENT_LINK}", so that it predicts by its latent response'
                other = other if family.ordinal else "a normal model for it"
                raise self.refusal(
                    f"{node.name} is a {family.name} outcome that predicts by its observed value, so the paths into "
                    f"it and out of it are on different scales. Use {other}."
                )
            if by_value and (whole - {node}) & (self.downstream | {self.predictor}):
                raise self.refusal(f"{node.name} is a {family.name} outcome, which is not split where it predicts.")
        for node in sorted(self.nodes & self.downstream):
            for term in system[node].terms:
                if term.smooth and term.factors[0] in self.nodes:
                    raise self.refusal(f"{node.name} has a smooth of {term.factors[0].name}. See fit.plot_smooth().")


def pairs(spec: Spec, outcome: str | None, predictor: str | None, dummies: dict[str, str]) -> list[Pair]:
    """The connected pairs that have these names, in each group. `dummies` has the column of each dummy.

    An end that is not named is any variable on that side of a regression. If neither is, only mediated pairs count,
    unless there are none.
    """
    rows = [row for row in spec.rows if row.is_coefficient and _is_written(row) and not row.is_zero]

    def ends(given: str | None, role: str) -> list[Node]:
        used = (row for row in rows if given is not None or row.op == "~")
        if role == "an outcome":
            nodes = [row.outcome for row in used]
        else:
            nodes = [spec.node(name, row.level) for row in used for name in row.predictors]
        names = ((name, n) for n in nodes for name in (dummies.get(n.name, n.name), n.name, node_name(spec, n)))
        known = grouped(names)
        return list(dict.fromkeys(nodes if given is None else known[one_of(given, known, f"{role} of the model")]))

    causes = ends(predictor, "a predictor")
    effects = list(dict.fromkeys(_parts(spec, node) for node in ends(outcome, "an outcome")))
    found = []
    for graph in (Graph(spec, group) for group in range(spec.n_groups)):
        for cause in causes:
            reached = graph.descendants(cause)
            found += [Pair(graph, cause, own) for own in effects if cause not in own and not reached.isdisjoint(own)]
    if not found and spec.has_lags:
        raise SemstanError(
            "With lags, effects are those among the variables of the clusters, and no such path was found. For one "
            "over time, label its coefficients and multiply them with :=, or their random effects' means."
        )
    if not found:
        ends_named = "".join(f" {word} {name}" for word, name in (("from", predictor), ("to", outcome)) if name)
        raise SemstanError(f"No {'path leads' if ends_named else 'regression is in the model'}{ends_named}.")
    if outcome is None and predictor is None:
        mediated = {(pair.predictor, pair.parts) for pair in found if pair.is_mediated}
        return [pair for pair in found if (pair.predictor, pair.parts) in mediated] or found
    return found


def _parts(spec: Spec, node: Node) -> tuple[Node, ...]:
    return parts if node in (parts := spec.parts(node.name)) else (node,)
