"""Format 2 of a saved fit: each stored key, with the kind of its value.

The keys and what they mean are the format, and never change. If an attribute is renamed, its key stays and takes the
pair `("attribute", kind)`. A new attribute takes a key here, and a default that means what files without it meant.
After a release it also takes a higher `FORMAT`, so that the earlier release refuses the file by name.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from semstan.data.dataset import Clusters, Dataset
from semstan.errors import Span
from semstan.inference.posterior import Posterior
from semstan.ir.constraints import Constraint, Definition, Inequality, Similar
from semstan.ir.expressions import Call
from semstan.ir.prior import Basis, Combination, Prior
from semstan.ir.table import Categorical, Distributional, Level, Node, Row, Spec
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
EXPRESSION.kinds.append(Record(Call, function=TEXT, arguments=Many(EXPRESSION)))

PRIOR = Record(Prior, family=TEXT, arguments=NUMBERS, scale=optional(TEXT), on=optional(TEXT))
COMBINATION = Record(
    Combination,
    parameter=WHOLE,
    constant=optional(NUMBER),
    weights=WEIGHTS,
    products=Many(Tuple(Many(WHOLE), NUMBER)),
)
BASIS = Record(
    Basis,
    means=ByKey(VARIABLE, NUMBERS),
    combinations=Many(COMBINATION),
    effects=Many(Tuple(VARIABLE, VARIABLE, NUMBERS)),
)
SPAN = Record(Span, line=WHOLE, text=TEXT, start=WHOLE, end=WHOLE)
ROW = Record(
    Row,
    lhs=TEXT,
    op=TEXT,
    rhs=TEXT,
    group=WHOLE,
    level=WHOLE,
    label=TEXT,
    value=optional(NUMBER),
    parameter=optional(WHOLE),
    factors=TEXTS,
    lags=Many(WHOLE),
    random=optional(TEXT),
    start=optional(NUMBER),
    lower=NUMBER,
    upper=NUMBER,
    prior=optional(PRIOR),
    hidden=FLAG,
    span=optional(SPAN),
)
LEVEL = Record(Level, latents=TEXTS, outcomes=TEXTS, covariates=TEXTS, name=TEXT, parent=optional(WHOLE))
DEFINITION = Record(Definition, name=TEXT, expression=EXPRESSION, text=TEXT)
EQUALITY = Record(Constraint, parameter=WHOLE, constant=NUMBER, weights=WEIGHTS, formula=optional(EXPRESSION))
INEQUALITY = Record(Inequality, larger=EXPRESSION, smaller=EXPRESSION, weakest=optional(WHOLE), enforced=FLAG)
CATEGORICAL = Record(Categorical, name=TEXT, level=WHOLE, columns=TEXTS, values=Many(NUMBERS))
NODE = Record(Node, name=TEXT, level=WHOLE)
DISTRIBUTIONAL = Record(Distributional, variable=TEXT, parameter=TEXT)
SIMILAR = Record(Similar, parameters=Many(WHOLE), sd=NUMBER)
TABLE = Record(
    Spec,
    rows=Many(ROW),
    levels=Many(LEVEL),
    groups=TEXTS,
    definitions=Many(DEFINITION),
    constraints=Many(EQUALITY),
    similar=Many(SIMILAR),
    families=ByName(TEXT),
    categories=ByName(Many(SCALAR)),
    absent=Many(Tuple(WHOLE, TEXT)),
    inequalities=Many(INEQUALITY),
    categorical=Many(CATEGORICAL),
    distributional=ByKey(NODE, DISTRIBUTIONAL),
    equations=TEXTS,
    basis=optional(BASIS),
)
OPTIONS = Record(
    Options,
    identification=TEXT,
    kind=optional(TEXT),
    orthogonal=FLAG,
    group=optional(TEXT),
    group_equal=TEXTS,
    group_partial=TEXTS,
    group_similar=ByName(NUMBER),
    cluster=optional(TEXT),
    ordered=Either([FLAG, TEXTS]),
    link=TEXT,
    families=ByName(TEXT),
    priors=ByName(TEXT),
    missing=TEXT,
    missing_codes=optional(Either([Many(SCALAR), ByName(Many(SCALAR))])),
    auxiliary=TEXTS,
    form=TEXT,
    latent_covariance=TEXT,
    orient=FLAG,
)
DATA = Record(
    Dataset,
    names=TEXTS,
    values=ARRAY,
    group=ARRAY,
    index=INDEX,
    clusters=Many(Record(Clusters, of_row=ARRAY, ids=INDEX)),
    dropped=ByName(WHOLE),
    notes=TEXTS,
    from_moments=FLAG,
    levels=("dummy_levels", ByName(TEXTS)),
)
DRAWS = Record(
    Posterior,  # its latents are in the file once, where ArviZ reads them
    values=ARRAY,
    sample_stats=ByName(ARRAY),
    mode=optional(ARRAY),
    seed=WHOLE,
    backend=TEXT,
    warmup=WHOLE,
    seconds=NUMBER,
    prior_only=FLAG,
    notes=TEXTS,
)
FIT = Record(
    SavedFit,
    text=TEXT,
    options=OPTIONS,
    table=("spec", TABLE),
    data=("datasets", Many(DATA)),
    stan_code=TEXT,
    priors=ByName(Many(SCALAR)),
    draws=("posterior", DRAWS),
    latents=ByName(NODE),
    versions=ByName(TEXT),
)
