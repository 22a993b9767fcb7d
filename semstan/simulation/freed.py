"""The model that a researcher would fit: the population's text without the numbers that are to be estimated."""

from semstan.errors import Span
from semstan.ir.table import Row
from semstan.ir.text import quoted
from semstan.language.blocks import lay_out
from semstan.language.modifiers import Modifier, Setting
from semstan.language.parser import parse
from semstan.language.products import resolve_stars
from semstan.language.spelling import number_text, statement_text
from semstan.language.statements import Term, read
from semstan.language.syntax import Header, Statement
from semstan.simulation.population import Population
from semstan.simulation.structure import is_structure, loadings_of


def freed_text(population: Population) -> str:
    facts, options = population.facts, population.options
    items = parse(population.text, facts.columns)
    script = read(items)
    terms = lay_out(resolve_stars(script, facts.columns, ()), script.blocks, options, facts).terms
    changes: dict[Span, set[str | None]] = {}
    for term in terms:
        for modifier in term.modifiers:
            changes.setdefault(modifier.span, set()).add(_replacement(population, term, modifier))
    # A number that several left sides share stays unless it goes for them all.
    agreed = {span: text for span, (text, *others) in changes.items() if text is not None and not others}
    return "\n".join(_line(item, agreed) for item in items)


def _replacement(population: Population, term: Term, modifier: Modifier) -> str | None:
    """What to write for a modifier: "" to drop it, or None to leave it."""
    spec, settings = population.spec, modifier.settings
    values = [setting[1] if setting and setting[0] == "value" else None for setting in settings]
    if all(value is None for value in values):
        return None
    rhs = ":".join(piece.text for piece in term.factors)
    rows = [Row(term.lhs.text, term.op, rhs, term.group or g, term.level, value=v) for g, v in enumerate(values)]
    if population.options.identification == "standardized" and rows[0].is_variance and loadings_of(spec, rows[0]):
        # A start sets the scale, and yet lets equal loadings free the variance in later groups.
        return "" if set(values) == {1} else f"start({', '.join(_entry(('value', value)) for value in values)})"
    stays = [row.value is None or is_structure(spec, population.options, row) for row in rows]
    if all(stays) or not any(stays):
        return None if stays[0] else ""
    return f"c({', '.join(_entry(setting if stay else None) for setting, stay in zip(settings, stays, strict=True))})"


def _entry(setting: Setting | None) -> str:
    if setting is None or setting[1] is None:
        return "NA"
    return quoted(setting[1]) if setting[0] == "label" else number_text(setting[1])


def _line(item: Header | Statement, changes: dict[Span, str]) -> str:
    if isinstance(item, Header):
        return item.span.text[item.span.start : item.span.end].strip()
    return statement_text(item, changes)
