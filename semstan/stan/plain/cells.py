"""The plain program's expression for each row of the shared table."""

from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.ir.table import Node
from semstan.planning.structure import Structure
from semstan.stan.algebra import Sum, scalar
from semstan.stan.expressions import Expression, Name, row_of, transposed
from semstan.stan.loops import GroupPlace
from semstan.stan.parameters.cells import Cells
from semstan.stan.plain.parameters import PlainParameters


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

    def _locate(self) -> None:
        self.references = self.parameters.references
        self.sizes = {vector.name: vector.shape[-1] for vector in self.parameters.vectors if vector.shape}
        self.sizes |= {assembly.name: assembly.shape[-1] for assembly in self.parameters.assemblies}
