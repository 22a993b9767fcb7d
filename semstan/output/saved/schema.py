"""Format 2 of a saved fit: each stored key, with the attribute that it holds today and the kind of its value.

The keys and what they mean are the format, and never change. If an attribute or a class is renamed, only the name in
quotes follows it. A new attribute takes one line here, and a default that means what files without its key meant. After
a release it also takes a higher `FORMAT`, so that the earlier release refuses the file by name.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from semstan.data.dataset import Clusters, Dataset
from semstan.errors import Span
from semstan.inference.posterior import Posterior
from semstan.ir.expressions import Call
from semstan.ir.prior import Basis, Combination, Prior
from semstan.ir.table import (
    Categorical,
    Constraint,
    Definition,
    Distributional,
    Inequality,
    Level,
    Node,
    Row,
    Similar,
    Spec,
)
from semstan.options import Options
from semstan.output.saved.encoding import (
    ARRAY,
    FLAG,
    INDEX,
    NUMBER,
    SCALAR,
    TEXT,
    WHOLE,
    ByKey,
    ByName,
    Either,
    Many,
    Record,
    Tuple,
    optional,
)

FORMAT = 2


@dataclass(frozen=True)
class SavedFit:
    """`priors` has the columns of `model.priors`. `latents` names the variables of the file's group `latents`."""

    text: str
    options: Options
    spec: Spec
    datasets: tuple[Dataset, ...]
    stan_code: str
    priors: Mapping[str, Any]
    posterior: Posterior
    latents: Mapping[str, Node]
    versions: Mapping[str, str]


TEXTS, NUMBERS = Many(TEXT), Many(NUMBER)
VARIABLE, WEIGHTS = Tuple(TEXT, WHOLE), Many(Tuple(WHOLE, NUMBER))  # a name and a level; parameters and multiples
EXPRESSION = Either([NUMBER, TEXT])
EXPRESSION.kinds.append(Record(Call, function=("function", TEXT), arguments=("arguments", Many(EXPRESSION))))

PRIOR = Record(
    Prior,
    family=("family", TEXT),
    arguments=("arguments", NUMBERS),
    scale=("scale", optional(TEXT)),
    on=("on", optional(TEXT)),
)
COMBINATION = Record(
    Combination,
    parameter=("parameter", WHOLE),
    constant=("constant", optional(NUMBER)),
    weights=("weights", WEIGHTS),
    products=("products", Many(Tuple(Many(WHOLE), NUMBER))),
)
BASIS = Record(
    Basis,
    means=("means", ByKey(VARIABLE, NUMBERS)),
    combinations=("combinations", Many(COMBINATION)),
    effects=("effects", Many(Tuple(VARIABLE, VARIABLE, NUMBERS))),
)
SPAN = Record(Span, line=("line", WHOLE), text=("text", TEXT), start=("start", WHOLE), end=("end", WHOLE))
ROW = Record(
    Row,
    lhs=("lhs", TEXT),
    op=("op", TEXT),
    rhs=("rhs", TEXT),
    group=("group", WHOLE),
    level=("level", WHOLE),
    label=("label", TEXT),
    value=("value", optional(NUMBER)),
    parameter=("parameter", optional(WHOLE)),
    factors=("factors", TEXTS),
    lags=("lags", Many(WHOLE)),
    random=("random", optional(TEXT)),
    start=("start", optional(NUMBER)),
    lower=("lower", NUMBER),
    upper=("upper", NUMBER),
    prior=("prior", optional(PRIOR)),
    hidden=("hidden", FLAG),
    span=("span", optional(SPAN)),
)
LEVEL = Record(
    Level,
    latents=("latents", TEXTS),
    outcomes=("outcomes", TEXTS),
    covariates=("covariates", TEXTS),
    name=("name", TEXT),
    parent=("parent", optional(WHOLE)),
)
DEFINITION = Record(Definition, name=("name", TEXT), expression=("expression", EXPRESSION), text=("text", TEXT))
EQUALITY = Record(
    Constraint,
    parameter=("parameter", WHOLE),
    constant=("constant", NUMBER),
    weights=("weights", WEIGHTS),
    formula=("formula", optional(EXPRESSION)),
)
INEQUALITY = Record(
    Inequality,
    larger=("larger", EXPRESSION),
    smaller=("smaller", EXPRESSION),
    weakest=("weakest", optional(WHOLE)),
    enforced=("enforced", FLAG),
)
CATEGORICAL = Record(
    Categorical,
    name=("name", TEXT),
    level=("level", WHOLE),
    columns=("columns", TEXTS),
    values=("values", Many(NUMBERS)),
)
NODE = Record(Node, name=("name", TEXT), level=("level", WHOLE))
DISTRIBUTIONAL = Record(Distributional, variable=("variable", TEXT), parameter=("parameter", TEXT))
SIMILAR = Record(Similar, parameters=("parameters", Many(WHOLE)), sd=("sd", NUMBER))
TABLE = Record(
    Spec,
    rows=("rows", Many(ROW)),
    levels=("levels", Many(LEVEL)),
    groups=("groups", TEXTS),
    definitions=("definitions", Many(DEFINITION)),
    constraints=("constraints", Many(EQUALITY)),
    similar=("similar", Many(SIMILAR)),
    families=("families", ByName(TEXT)),
    categories=("categories", ByName(Many(SCALAR))),
    absent=("absent", Many(Tuple(WHOLE, TEXT))),
    inequalities=("inequalities", Many(INEQUALITY)),
    categorical=("categorical", Many(CATEGORICAL)),
    distributional=("distributional", ByKey(NODE, DISTRIBUTIONAL)),
    equations=("equations", TEXTS),
    basis=("basis", optional(BASIS)),
)
OPTIONS = Record(
    Options,
    identification=("identification", TEXT),
    kind=("kind", optional(TEXT)),
    orthogonal=("orthogonal", FLAG),
    group=("group", optional(TEXT)),
    group_equal=("group_equal", TEXTS),
    group_partial=("group_partial", TEXTS),
    group_similar=("group_similar", ByName(NUMBER)),
    cluster=("cluster", optional(TEXT)),
    ordered=("ordered", Either([FLAG, TEXTS])),
    link=("link", TEXT),
    families=("families", ByName(TEXT)),
    priors=("priors", ByName(TEXT)),
    missing=("missing", TEXT),
    missing_codes=("missing_codes", optional(Either([Many(SCALAR), ByName(Many(SCALAR))]))),
    auxiliary=("auxiliary", TEXTS),
    form=("form", TEXT),
    latent_covariance=("latent_covariance", TEXT),
    orient=("orient", FLAG),
)
DATA = Record(
    Dataset,
    names=("names", TEXTS),
    values=("values", ARRAY),
    group=("group", ARRAY),
    index=("index", INDEX),
    clusters=("clusters", Many(Record(Clusters, of_row=("of_row", ARRAY), ids=("ids", INDEX)))),
    dropped=("dropped", ByName(WHOLE)),
    notes=("notes", TEXTS),
    from_moments=("from_moments", FLAG),
    levels=("dummy_levels", ByName(TEXTS)),
)
DRAWS = Record(
    Posterior,  # its latents are in the file once, where ArviZ reads them
    values=("values", ARRAY),
    sample_stats=("sample_stats", ByName(ARRAY)),
    mode=("mode", optional(ARRAY)),
    seed=("seed", WHOLE),
    backend=("backend", TEXT),
    warmup=("warmup", WHOLE),
    seconds=("seconds", NUMBER),
    prior_only=("prior_only", FLAG),
    notes=("notes", TEXTS),
)
FIT = Record(
    SavedFit,
    text=("text", TEXT),
    options=("options", OPTIONS),
    table=("spec", TABLE),
    data=("datasets", Many(DATA)),
    stan_code=("stan_code", TEXT),
    priors=("priors", ByName(Many(SCALAR))),
    draws=("posterior", DRAWS),
    latents=("latents", ByName(NODE)),
    versions=("versions", ByName(TEXT)),
)
