"""How much a cluster's rows say about its random lags and log variances, roughly, for standardizing those.

Each is taken to be measured at its mean. With much information that samples the effect itself, with little its
z-score, and in between a blend. As with all such approximations, only speed depends on it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from semstan.arrays import Floats
from semstan.data.rows import Rows
from semstan.ir.equations import Term
from semstan.ir.table import ROW_LEVEL, Node
from semstan.planning.linearization import Linearization, unseen_effects

ANSWER_SHARE = 0.7  # of a latent response's variance, which its answer tells


class EffectSites:
    """`cov` is the posterior covariance of each row's `residuals`, and `discrete` has the sites' precisions."""

    def __init__(
        self, model: Linearization, rows: Rows, residuals: Sequence[Node], cov: Floats, discrete: Mapping[Node, Floats]
    ) -> None:
        self.model, self.structure, self.rows = model, model.structure, rows
        self.residuals, self.cov, self.discrete = residuals, cov, discrete

    def of_all(self) -> dict[Node, tuple[Floats, Floats]]:
        """By each effect's innermost part: the precision for that level's units, and that times the mean."""
        found = {}
        for parts, uses in unseen_effects(self.structure).items():
            level, precision = parts[0].level, sum(self._information(node, term) for node, term in uses)
            precision = np.bincount(self.rows.unit(level), np.broadcast_to(precision, len(self.rows)))
            mean = np.broadcast_to(self.model.summed(parts).get(None, 0.0), len(self.rows))
            found[parts[0]] = precision, precision * mean[self.rows.first_of(level)]
        return found

    def _information(self, node: Node, term: Term | None) -> Floats:
        """Of each row, about a coefficient, or without one about the log variance."""
        model = self.model
        variance = model.number(self.structure.system[node].variance) * model.scale(node) ** 2
        whole, known = self._variances(node)
        weight = self.discrete.get(node, known / np.maximum(variance * known + (whole - known) * whole, 1e-300))
        if term is None:
            return (variance * weight) ** 2 / 2
        return weight * np.prod([self._variances(one)[1].mean() for one in term.factors if one.is_row_level])

    def _variances(self, node: Node) -> tuple[Floats, Floats]:
        """Of a variable inside its clusters, and of what each row's data tell about it."""
        rows, structure = self.rows, self.structure
        if node in structure.latents:
            value = self.model.value(node, ROW_LEVEL)
            slopes = np.array([np.broadcast_to(value.get(one, 0.0), len(rows)) for one in self.residuals])
            slopes = slopes.reshape(len(self.residuals), len(rows))
            whole = np.square(slopes).sum(axis=0)
            return whole, whole - np.einsum("an,nab,bn->n", slopes, self.cov, slopes)
        column, cluster = self.model.column(node), rows.cluster
        whole = np.var(column - (np.bincount(cluster, column) / np.bincount(cluster))[cluster])
        return whole, whole * np.isfinite(rows.column(node.name)) * (ANSWER_SHARE if node in structure.families else 1)
