"""The singular covariance matrices that can't be sampled. Those of latent variables can, as a rule."""

from semstan.errors import SemstanError
from semstan.ir.singular import restricted_blocks, singular_sets
from semstan.ir.table import Node, Row, Spec
from semstan.language.outcomes import home_level


def check_singular_blocks(spec: Spec) -> None:
    for group, nodes, cov in restricted_blocks(spec):
        for places, outside in singular_sets(cov):
            members = [nodes[at] for at in places]
            names = " and ".join(node.name for node in members)
            own = _covariances(spec, group, members, members)
            cause = f"The model's values for {', '.join(map(spec.row_name, own))} make"
            span = next((row.span for row in own if row.span), None)
            how = "a perfect correlation" if len(members) == 2 else "one is an exact function of the others"
            if any(not spec.is_latent(node) and node.level == home_level(spec, node.name) for node in members):
                raise SemstanError(
                    f"{cause} the residual covariance matrix of {names} singular ({how}), and that can't be sampled "
                    "for observed variables. Free the covariance, or write what they share as a latent variable.",
                    span,
                )
            if outside:
                links = _covariances(spec, group, members, [nodes[at] for at in outside])
                raise SemstanError(
                    f"{cause} the covariance matrix of {names} singular ({how}), so their covariances with other "
                    f"variables can't vary separately: {', '.join(map(spec.row_name, links))}. Where two variables "
                    "are the same, give their covariances with each third one the same label. Fix at 0 any that "
                    "you did not mean to have.",
                    span,
                )


def _covariances(spec: Spec, group: int, some: list[Node], others: list[Node]) -> list[Row]:
    pairs = {frozenset((one, other)) for one in some for other in others}
    rows = (row for row in spec.rows if row.is_covariance and row.group == group and not row.is_zero)
    return [row for row in rows if {row.outcome, Node(row.rhs, row.level)} in pairs]
