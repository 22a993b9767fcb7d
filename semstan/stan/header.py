"""The comment that opens a program: the model as it was read, and what a reader must know before running it."""

from collections.abc import Iterable, Iterator

from semstan.analysis.signs import Reflection
from semstan.errors import SemstanError
from semstan.ir.formulas import simplified
from semstan.ir.hidden import auxiliaries, hidden_variables
from semstan.ir.table import Spec
from semstan.ir.text import formula_text


def header(spec: Spec, turns: Iterable[Reflection], unidentified: SemstanError | None) -> Iterator[str]:
    yield "Written by semstan for this model:"
    yield from (f"  {line}" for line in spec.equations)
    if unidentified:
        yield ""
        yield f"NOT IDENTIFIED as it stands. {str(unidentified).partition('\n  line ')[0]}"
    slacks = (simplified(one.slack) for one in spec.inequalities if not one.enforced)
    if left_out := [f"{formula_text(spec, slack)} > 0" for slack in slacks]:
        yield ""
        yield f"The program does not enforce {', '.join(left_out)}. Keep only the draws that obey, as semstan does."
    open_signs = dict.fromkeys(node.name for turn in turns for _, node in turn.latents)
    if open_signs:
        turn = f"{', '.join(open_signs)} {'may each change' if len(open_signs) > 1 else 'changes'} sign"
        yield ""
        yield (
            f"The posterior has a mirror image in which {turn}, with all that is attached. Start all chains on one "
            "side, or turn the draws afterwards, as semstan does."
        )
    modelled, others = dict.fromkeys(row.lhs for row in spec.rows if row.hidden and row.free), hidden_variables(spec)
    if hidden := [name for name in modelled if name not in others]:
        yield ""
        yield f"The covariates {', '.join(hidden)} have a saturated normal model of their own."
    if spec.categorical:
        yield ""
        yield f"The covariates {', '.join(one.name for one in spec.categorical)} have logit models of their own."
    if auxiliary := auxiliaries(spec):
        yield ""
        yield f"The auxiliary variables {', '.join(auxiliary)} are regressed on all the observed variables."
