"""The parameter table with its posterior, a parameter's draws, and the probability of an inequality."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.inference.posterior import Change
from semstan.ir.expressions import Call, Expression, evaluate, names
from semstan.ir.values import parameter_frame
from semstan.language.names import Names
from semstan.language.parser import parse_expression
from semstan.results import added, quantities
from semstan.results.edits import has_changed
from semstan.results.fitted import Fitted
from semstan.results.intervals import describe, with_prob


def estimates(fit: Fitted, standardized: bool, prob: float, mode: bool) -> pd.DataFrame:
    fit = fit.with_added
    table = parameter_frame(fit.spec).join(describe(fit.reported(standardized), prob))
    if has_changed(fit.posterior, Change.PRIORS):
        table["prior"] = ""
    of_data = [place for place, row in enumerate(quantities.visible_rows(fit.spec)) if row.column]
    if of_data and not standardized:
        table.loc[of_data, ["mean", "median", "sd", "lower", "upper"]] = np.nan
    table = table.assign(**fit.convergence(standardized)._asdict())
    if mode:
        table.insert(list(table.columns).index("sd"), "mode", _mode(fit, standardized))
    return with_prob(table, prob)


def _mode(fit: Fitted, standardized: bool) -> Floats:
    if (mode := fit.posterior.mode) is None:
        raise SemstanError("This fit has no posterior mode: none was found or sought. Use the median instead.")
    posterior = replace(fit.posterior, values=mode[None, None], added={})
    at_mode = replace(fit, datasets=fit.datasets[:1], posterior=posterior)
    return at_mode.reported(standardized)[0, 0]


def draws_of(fit: Fitted, name: str, standardized: bool) -> Floats:
    """Chain × draw, for a label, a definition or a parameter. An added quantity may have more axes."""
    spec, values = fit.spec, fit.values(standardized)
    if not isinstance(name, str):
        raise SemstanError(f'A parameter is named by text, such as "f =~ x2" or a label, not by {name!r}.')
    if (own := added.find(fit.posterior, name)) is not None:
        if standardized:
            raise SemstanError(f"{name} was added by an edited program, and has no standardized value.")
        return own.copy()
    if name in (definitions := fit.definitions(standardized)):
        return definitions[name].copy()
    first, *others = Names(spec).select(name, others=(*definitions, *fit.posterior.added))
    # A label means its first holder.
    if spec.rows[first].label != name and not (values[..., others] == values[..., [first]]).all():
        choices = ", ".join(f'"{spec.row_name(spec.rows[index])}"' for index in (first, *others))
        raise SemstanError(f"{name} stands for several parameters. Choose one of {choices}.")
    return values[..., first].copy()


def probability(fit: Fitted, statement: str, standardized: bool) -> float:
    expression = parse_expression(str(statement))
    sides = list(_compared(expression, statement))
    known = {name: _compared_draws(fit, name, standardized) for name in names(expression)}
    if any(np.isnan(evaluate(side, known)).any() for side in sides):
        raise SemstanError(f"{statement!r} has no probability, since a side of it is undefined in some draws.")
    return float(np.mean(evaluate(expression, known)))


def _compared_draws(fit: Fitted, name: str, standardized: bool) -> Floats:
    """`gap := a - b` has no standardized value if its terms' units differ, but `gap > 0` plainly asks if `a > b`."""
    draws = draws_of(fit, name, standardized)
    if draws.ndim > 2:
        first = next(added.elements(fit.posterior, name))
        raise SemstanError(f"{name} holds several numbers. Name one of them in backticks, as in `{first}` > 0.")
    match next((one.expression for one in fit.spec.definitions if one.name == name), None):
        case Call("-", (str(first), str(second))) if np.isnan(draws).all():
            return draws_of(fit, first, standardized) - draws_of(fit, second, standardized)
    return draws


def _compared(expression: Expression, statement: str) -> Iterator[Expression]:
    """The sides of each inequality in a statement, which must hold nothing else."""
    if isinstance(expression, Call) and expression.function in ("&", "|"):
        for argument in expression.arguments:
            yield from _compared(argument, statement)
    elif isinstance(expression, Call) and expression.function in (">", "<", ">=", "<="):
        yield from expression.arguments
    else:
        raise SemstanError(f'A probability is that of an inequality, such as "ab > 0"; {statement!r} is not one.')


def starts(fit: Fitted) -> pd.DataFrame:
    spec, values = fit.spec, fit.posterior.starts
    if values is None:
        raise SemstanError("This fit does not hold its starts: it was saved before 0.4.0, or was not sampled here.")
    free = [index for index in quantities.visible(spec) if spec.rows[index].free]
    rows = pd.Index([spec.row_name(spec.rows[index]) for index in free], name="parameter")
    return pd.DataFrame(values[:, free].T, index=rows).rename_axis(columns="chain")
