"""The step from sampled partial correlations to the correlations of a partly free block."""

from semstan.analysis.priors.covariances import ChordalBlock
from semstan.stan.expressions import array_of
from semstan.stan.parameters.step import Step
from semstan.stan.templates import render


def from_partial_correlations(name: str, block: ChordalBlock, groups: int) -> Step:
    """Groups follow each other in both vectors."""
    rows, columns = (array_of(place + 1 for place in places) for places in zip(*block.cells, strict=True))
    shape = {"nodes": block.nodes, "size": len(block.cells), "rows": rows, "columns": columns}
    return Step(render("parameters/chordal", name=name, groups=groups, powers=block.powers, **shape))
