"""The plain program's expression for each row of the shared table."""

from copy import copy
from functools import cached_property

from semstan.analysis.priors.coordinates import effects_matrices
from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.ir.table import Node
from semstan.planning.structure import Structure
from semstan.stan.algebra import ZERO, Sum, scalar
from semstan.stan.expressions import Expression, Name, at, joined, row_of, transposed
from semstan.stan.literals import matrix_of
from semstan.stan.loops import GroupPlace
from semstan.stan.parameters.cells import Cells
from semstan.stan.plain.adjusted import AdjustedIntercept, adjusted_intercept
from semstan.stan.plain.parameters import PlainParameters


def reported_matrix(block: CovarianceBlock) -> Name:
    return Name("_".join(["Cov", *(node.name for node in block.nodes[:3])]), block.nodes)


class PlainCells(Cells):
    """Each group reads its entries where they are declared, so nothing is gathered into one vector."""

    parameters: PlainParameters

    def __init__(self, parameters: PlainParameters, structure: Structure) -> None:
        super().__init__(parameters, structure)
        self.notation = parameters.notation

    def __getitem__(self, index: int | None) -> Sum:
        if index is None or (entry := self.parameters.entries.get(index)) is None:
            return super().__getitem__(index)
        return entry if isinstance(entry, Sum) else scalar(entry)

    @cached_property
    def of_data(self) -> "PlainCells":
        """For what all classes have alike, such as a predictor's mean. Without groups that needs no array."""
        spec = self.parameters.spec
        if spec.classes == 1 or spec.n_user_groups > 1:
            return self
        single = copy(self)
        single.grouped = False
        return single

    def of_block(self, block: CovarianceBlock) -> "PlainCells":
        """For what is computed from a block's covariances, which the classes may share."""
        if self.of_data is self or GroupPlace.counter in self.sampled_covariance(block).names:
            return self
        matrices = effects_matrices(self.parameters.spec, block.nodes)
        return self.of_data if matrices is None or (matrices == matrices[0]).all() else self

    def of_centre(self, one: AdjustedIntercept) -> "PlainCells":
        return self.of_data if (one.values == one.values[0]).all() else self

    def thresholds(self, node: Node) -> Expression:
        """A binary item's is not written as a slice, which no loop over items could take up."""
        entries = [self[index] for index in self.system[node].thresholds]
        return self.vector(entries) if len(entries) > 1 else transposed(row_of(entries))

    def in_group(self, value: Expression, group: int) -> Expression:
        """What the loop over groups would read in one of them."""
        return value.replaced({GroupPlace.counter: GroupPlace(str(group + 1))})

    def constraint_name(self, parameter: int) -> Name:
        name = self.references[parameter]
        assert isinstance(name, Name)
        return name

    def is_orthogonalized(self, block: CovarianceBlock) -> bool:
        return not self.parameters.orthogonalized.isdisjoint(block.nodes)

    def adjusted(self, block: CovarianceBlock) -> AdjustedIntercept | None:
        return self.adjusted_intercepts.get(block.nodes)

    @cached_property
    def adjusted_intercepts(self) -> dict[tuple[Node, ...], AdjustedIntercept]:
        return {block.nodes: one for block in self.parameters.blocks if (one := adjusted_intercept(self, block))}

    def centre(self, one: AdjustedIntercept) -> Sum:
        return scalar(self.of_centre(one).of_group(one.centre))

    def basis_name(self, block: CovarianceBlock) -> Expression:
        if not (one := self.adjusted(block)):
            return Cells.basis_name(self.of_block(block), block)
        shift = {(one.intercept, one.slope): self.centre(one) * -1}
        return matrix_of([[shift.get((a, b), int(a == b)) for b in block.nodes] for a in block.nodes])

    def block_covariance(self, block: CovarianceBlock) -> Expression:
        """The covariance matrix of a block's residuals. For orthogonalized effects, `generated` works it out."""
        if self.adjusted(block):
            return matrix_of([[self.covariance(a, b) for b in block.nodes] for a in block.nodes])
        if self.is_orthogonalized(block):
            return self.of_block(block).of_group(reported_matrix(block))
        return self.sampled_covariance(block)

    def covariance(self, a: Node, b: Node) -> Sum:
        """Of two variables' residuals, or of one with itself."""
        block = self.block_of(a)
        if block is None or b not in block.nodes:
            return self.sd(a) * self.sd(a) if a == b else ZERO
        one = self.adjusted(block)
        if not self.is_orthogonalized(block) or (one and a == b == one.slope):
            return self.sampled_entry(block, a, b)
        if one:
            return scalar(self.of_block(block).of_group(self.covariance_name(a, b)))
        return scalar(at(self.block_covariance(block), *sorted(block.nodes.index(node) + 1 for node in (a, b))))

    def covariance_name(self, a: Node, b: Node) -> Name:
        """Under which a covariance is reported, or a variance."""
        if a == b:
            return joined("var_", self.variable(a))
        index = self.system[a].covariances[b]
        return Name(self.parameters.notation.name_of(self.spec.rows[index]).text.replace("rho", "cov", 1), index)

    def _locate(self) -> None:
        self.references = self.parameters.references
        self.sizes = {vector.name: vector.shape[-1] for vector in self.parameters.vectors if vector.shape}
        self.sizes |= {assembly.name: assembly.shape[-1] for assembly in self.parameters.assemblies}
