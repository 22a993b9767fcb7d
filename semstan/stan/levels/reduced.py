"""A level's effects and outcomes as linear functions of the data and of independent standard normals.

The equations of the levels above are substituted, so each coefficient multiplies a product of known columns, and either
nothing more or one of the standard normals of a unit. Those coefficients are the columns of one matrix.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from semstan.data.rows import Product
from semstan.ir.grouping import grouped
from semstan.ir.table import Node
from semstan.planning.levels import Tier
from semstan.stan.algebra import ONE, Sum
from semstan.stan.code import Code
from semstan.stan.linear.regression import Regression
from semstan.stan.literals import indices
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render

type Normal = tuple[int, int]  # a level, and a place among the standard normals of one of its units
type Column = tuple[Normal | None, Product]


class Part(NamedTuple):
    """The standard normals of one level, or of several nested ones, each times every column of a `design`."""

    normals: list[Normal]
    design: list[Product]

    @property
    def level(self) -> int:
        """The innermost."""
        return self.normals[0][0]

    @property
    def columns(self) -> list[Column]:
        return [(normal, product) for normal in self.normals for product in self.design]


class Input(NamedTuple):
    """A higher level's effect, times known factors and a coefficient, in one of the regression's inputs."""

    place: int
    effect: Node
    known: Product
    coefficient: Sum


class ReducedForm:
    """`above` has those of the higher levels. The levels of `line` are integrated out, and share one part."""

    def __init__(self, cells: Cells, tier: Tier, above: Mapping[int, "ReducedForm"], line: Sequence[int]) -> None:
        self.cells, self.tier, self.level, self.above = cells, tier, tier.level, dict(above)
        structure, spec = cells.structure, cells.spec
        targets = [(node,) for node in tier.effects] + [(node, *spec.parts_above(node)) for node in tier.outcomes]
        self.regression = Regression(cells, structure.normal(tier.level), targets, f"_{tier.level}")
        # The root of the residuals' own covariance matrix keeps more digits than a Cholesky factor that is made again.
        self.has_root = not (self.regression.sources or tier.outcomes)
        with_variance = [place for place, node in enumerate(tier.effects) if cells.sd(node)]
        self.kept = with_variance if self.has_root else tier.independent
        self.normals: list[Normal] = [(tier.level, place) for place in range(len(self.kept))]

        self._inputs = grouped(((one.effect.level, one.known), one) for one in self._each_input())
        used: list[Column] = [(None, product) for product in [(), *self.regression.known]]
        used += [(normal, ()) for normal in self.normals]
        used += [column for level, known in self._inputs for column in self._inherited(level, known)]
        self.fixed = list(dict.fromkeys(product for normal, product in used if normal is None))
        self.parts = self._parts([(normal[0], product) for normal, product in used if normal], line)
        self.columns: list[Column] = [(None, product) for product in self.fixed]
        self.columns += [column for part in self.parts for column in part.columns]

    def code(self) -> Code:
        tier, regression = self.tier, self.regression
        return render(
            "levels/reduced",
            form=self,
            name=self.cells.spec.level_name(self.level),
            regression=regression.code(),
            covary=any(map(self.cells.block_of, tier.effects)),
            sds=self.cells.vector([*map(self.cells.sd, tier.nodes)]),
            is_singular=any(tier.redundant),
            fixed=[":".join(node.name for node in product) or 1 for product in self.fixed],
            known=regression.known and self._places([(None, product) for product in regression.known]),
            own=self.normals and self._places([(normal, ()) for normal in self.normals]),
            kept=self.kept and indices(self.kept),
            inherited=[self._substitution(*key) for key in self._inputs],
        )

    def data(self, group: int) -> dict[str, Any]:
        flags = [place in self.tier.redundant[group] for place in range(len(self.tier.nodes))]
        return {f"redundant_{self.level}": flags}

    def _each_input(self) -> Iterator[Input]:
        regression = self.regression
        for place, node in enumerate(regression.cluster_effects):
            yield Input(place, node, (), ONE)
        for place, terms in enumerate(regression.products.values(), len(regression.cluster_effects)):
            for term in terms:
                (effect,) = regression.structure.unknown(term)
                known = tuple(sorted(factor for factor in term.factors if factor != effect))
                yield Input(place, effect, known, self.cells.coefficient(term))

    def _inherited(self, level: int, known: Product) -> list[Column]:
        """The columns of a higher level, times these known factors."""
        return [(normal, tuple(sorted((*product, *known)))) for normal, product in self.above[level].columns]

    def _parts(self, used: list[tuple[int, Product]], line: Sequence[int]) -> list[Part]:
        """From the levels that enter, each with a column that it multiplies. A part for the `line` comes first."""
        forms, parts = {**self.above, self.level: self}, []
        if design := [product for level, product in used if level in line]:
            innermost = min(level for level, _ in used if level in line)
            normals = [one for level in line if level >= innermost for one in forms[level].normals]
            parts.append(Part(normals, list(dict.fromkeys(design))))
        others = grouped((level, product) for level, product in used if level not in line)
        return parts + [Part(forms[level].normals, list(dict.fromkeys(own))) for level, own in others.items()]

    def _places(self, columns: Sequence[Column]) -> Any:
        return indices([*map(self.columns.index, columns)])

    def _substitution(self, level: int, known: Product) -> dict[str, Any]:
        inputs, coefficients = self._inputs[level, known], [one.coefficient for one in self._inputs[level, known]]
        return {
            "level": level,
            "name": self.cells.spec.level_name(level),
            "known": [node.name for node in known],
            "columns": self._places(self._inherited(level, known)),
            "inputs": indices([one.place for one in inputs]),
            "effects": indices([self.above[level].tier.effects.index(one.effect) for one in inputs]),
            "coefficients": any(one != ONE for one in coefficients) and self.cells.vector(coefficients),
        }
