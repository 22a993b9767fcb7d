"""Format 5 of a saved fit: the stored keys of each class. `encoding.py` stores each value by its attribute's type.

The keys and what they hold are the format, and never change. If an attribute is renamed, its key stays, written
`key=attribute`. A new attribute takes a key here, and a default that means what files without it meant. After a
release it also takes a higher `FORMAT`, so that the earlier release refuses the file by name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from semstan.data.clock import Clock
from semstan.data.dataset import Clusters, Dataset, Schedule
from semstan.data.design import Design
from semstan.errors import Span
from semstan.inference.posterior import Posterior, WarmupDraws
from semstan.ir.constraints import Constraint, Definition, Inequality, Similar
from semstan.ir.exploratory import Exploratory
from semstan.ir.expressions import Call
from semstan.ir.prior import Basis, Combination, Prior
from semstan.ir.splines import Information, Knot, Spline
from semstan.ir.table import Moderation, Node, Row, Spec
from semstan.ir.variables import Categorical, Distributional, Level
from semstan.options import Options

FORMAT = 5


@dataclass(frozen=True)
class SavedFit:
    """`priors` has the columns of `model.priors`. `latents` names the variables of the file's group `latents`.

    `added` gives, for variables of the group `posterior`, their names in an edited program.
    """

    text: str
    options: Options
    spec: Spec
    datasets: tuple[Dataset, ...]
    stan_code: str
    priors: Mapping[str, Sequence[str | float | None]]
    posterior: Posterior
    latents: Mapping[str, Node]
    versions: Mapping[str, str]
    added: Mapping[str, str] = field(default_factory=dict)


KEYS: dict[type, str] = {
    SavedFit: "text options table=spec data=datasets stan_code priors draws=posterior latents versions added",
    Options: """identification kind orthogonal group group_equal group_partial group_similar cluster ordered link
        families priors missing missing_codes auxiliary form latent_covariance centred orient rotation
        cross_loadings residual_covariances centre classes class_varying class_equal weights strata psu
        time time_step""",
    Spec: """rows levels groups definitions constraints similar families categories absent inequalities categorical
        distributional equations basis splines information exploratory classes class_level sample_means""",
    Row: """lhs op rhs group level label value parameter factors lags random start lower upper prior hidden span
        knots knot moderation column varies""",
    Exploratory: "name group level factors items rotation oblique target follows anchors",
    Moderation: "lhs op rhs by centre",
    Information: "weights amounts axes",
    Spline: "node knots",
    Knot: "place width intercept slope",
    Span: "line text start end",
    Level: "latents outcomes covariates name parent",
    Node: "name level",
    Categorical: "name level columns values",
    Distributional: "variable parameter",
    Call: "function arguments",
    Definition: "name expression text",
    Constraint: "parameter constant weights formula",
    Inequality: "larger smaller weakest enforced",
    Similar: "parameters sd",
    Prior: "family arguments scale on matrix means members place",
    Basis: "means combinations effects predictor_roots",
    Combination: "parameter constant weights products",
    Dataset: """names values group index clusters dropped notes from_moments levels=dummy_levels labels
        centres cluster_centres weights design occasion clock trends schedules""",
    Schedule: "period shared",
    Clock: "column times unit step origin",
    Clusters: "of_row ids weights",
    Design: "psu stratum_of_psu",
    # Their latents and added quantities are in the file once, where ArviZ reads them.
    Posterior: """values sample_stats mode seed backend warmup seconds prior_only notes starts tuned warmup_draws
        gradients sampling_seconds problems edited thin integration unscaled""",
    WarmupDraws: "values sample_stats",
}
