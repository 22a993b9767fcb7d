"""The step from sampled partial correlations to the correlations of a partly free block."""

from semstan.analysis.priors.chordal import ChordalBlock
from semstan.stan.algebra import number
from semstan.stan.names import listed
from semstan.stan.part import render


def from_partial(block: ChordalBlock, name: str, source: str, groups: int) -> tuple[str, str]:
    """What defines `name` among the transformed parameters, and its Jacobian. Groups follow each other in both."""
    rows, columns = (", ".join(str(place + 1) for place in places) for places in zip(*block.cells, strict=True))
    context = {"name": name, "source": source, "size": len(block.cells), "groups": groups}
    return (
        render("chordal", K=len(block.nodes), members=listed(block.nodes), rows=rows, columns=columns, **context),
        render("chordal_jacobian", powers=", ".join(map(number, block.powers)), **context),
    )
