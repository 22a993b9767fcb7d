"""Where a lag or a random variance may stand, and what they don't combine with."""

from semstan.errors import SemstanError, did_you_mean
from semstan.ir.facts import DataFacts
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.ir.text import quoted
from semstan.language.levels import special_features
from semstan.language.residuals import residual_names
from semstan.language.statements import Script, Term
from semstan.language.variables import modelled_names
from semstan.options import Options


def check_dynamics(spec: Spec, terms: list[Term], script: Script, options: Options, facts: DataFacts | None) -> None:
    """`spec` has its variables, and no rows yet."""
    if options.time is not None and options.time in modelled_names(terms):
        raise SemstanError(f"{options.time} is the time= column, so it can only be a predictor, for a trend.")
    for owner, name in residual_names(spec.level(ROW_LEVEL).latents).items():
        if owner in spec.families:
            raise SemstanError(
                f"{owner} is {spec.families[owner]}, and {name} is for continuous variables. Write a latent of your "
                f"own beside its error: e =~ 1*{quoted(owner)}; e ~ lag(e)."
            )
    lagged = [term for term in terms if term.lags]
    random = [term for term in terms if term.op == "~~" and term.settings("random")]
    for term in lagged:
        _check_lag(spec, term, options, facts)
    for term in random:
        if not spec.family_at(spec.node(name := term.lhs.text, term.level)).has_scale:
            raise SemstanError(
                f"{name} is {spec.families[name]}, so it has no variance that could be random.", term.span
            )
    for what, span in special_features(script, options) if lagged or random else ():
        beside = "lag()" if lagged else "a random variance"
        raise SemstanError(f"{what} is not supported beside {beside}.", span and span.span)


def _check_lag(spec: Spec, term: Term, options: Options, facts: DataFacts | None) -> None:
    if term.level != ROW_LEVEL:
        raise SemstanError(f"A lag is of the rows, so it belongs under level: {spec.level_name(ROW_LEVEL)}.", term.span)
    if facts is not None and options.time is None:
        hint = did_you_mean("time", facts.columns)
        raise SemstanError(f"lag() needs time=, the column that has each row's occasion or date.{hint}", term.span)
    if spec.is_crossed:
        raise SemstanError("lag() is not supported with crossed levels: a series lies in one cluster.", term.span)
    for piece in (piece for piece in term.factors if piece.lag):
        if not (node := spec.node(piece.text)).is_row_level:
            level = spec.level_name(node.level)
            raise SemstanError(f"{piece.text} is of the {level} level and never changes, so it has no lag.", piece.span)
