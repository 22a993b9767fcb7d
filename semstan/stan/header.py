"""The comment that opens a program: the model as it was read, and what a reader must know before running it."""

from collections.abc import Iterable

from semstan.analysis.signs import Reflection
from semstan.errors import SemstanError
from semstan.ir.exploratory import Exploratory
from semstan.ir.formulas import simplified
from semstan.ir.hidden import auxiliaries, hidden_variables
from semstan.ir.table import Spec
from semstan.ir.text import formula_text
from semstan.stan.code import Code
from semstan.stan.templates import render

NAMED_GROUPS = 6


def header(
    spec: Spec,
    reflections: Iterable[Reflection],
    unidentified: SemstanError | None,
    plain: bool,
    blocks: Iterable[Exploratory] = (),
    is_survey: bool = False,
) -> Code:
    """Only the `plain` program names the groups, so that the tuned one is compiled once for any data."""
    modelled, others = (
        dict.fromkeys(row.lhs for row in spec.rows if row.hidden and row.free and not (row.knot or row.moderation)),
        hidden_variables(spec),
    )
    return render(
        "header",
        model=spec.equations,
        groups=spec.user_groups[:NAMED_GROUPS] if plain and all(spec.user_groups) else (),
        more_groups=len(spec.user_groups) > NAMED_GROUPS,
        unidentified=unidentified and str(unidentified).partition("\n  line ")[0],
        not_enforced=[formula_text(spec, simplified(one.slack)) for one in spec.inequalities if not one.enforced],
        rotated=dict.fromkeys((block.factors, block.method) for block in blocks if len(block.factors) > 1),
        rescaled=is_survey and plain,
        reflected=dict.fromkeys(node.name for reflection in reflections for _, node in reflection.latents),
        normal_covariates=[name for name in modelled if name not in others],
        categorical=spec.categorical,
        auxiliary=auxiliaries(spec),
    )
