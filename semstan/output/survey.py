"""A survey design and its effects, in the summary."""

from collections.abc import Iterator

from semstan.errors import counted
from semstan.output.document import Block, Paragraph, Section, Table, number
from semstan.results.design_effects import design_effects, design_figures
from semstan.results.fitted import Fitted

MOST_LISTED = 10


def design_sections(fit: Fitted) -> Iterator[Section]:
    if not fit.options.is_survey or not fit.datasets:
        return
    options, figures = fit.options, design_figures(fit.datasets[0])
    strata = f"{figures['strata']:,} {'stratum' if figures['strata'] == 1 else 'strata'}"
    column = options.psu or ("the clusters" if options.cluster else "the rows")
    psus = f"{counted(int(figures['psus']), 'PSU')} ({column})"
    inside = f" in {strata} ({options.strata})" if options.strata else ""
    lines = [f"{psus}{inside}; {counted(int(figures['df']), 'degree')} of freedom."]
    if options.weight_columns:
        names = " and ".join(options.weight_columns.values())
        lines.append(f"Weighted by {names}; Kish's effective size is {figures['kish_size']:,.0f} rows.")
    blocks: list[Block] = [*map(Paragraph, lines)]
    yield Section("Survey Design", blocks if fit.posterior.unscaled is None else [*blocks, *_effects(fit)])


def effects_range(fit: Fitted) -> str:
    effects = design_effects(fit, standardized=False)["deff"]
    return f"from {effects.min():.2f} to {effects.max():.2f} (median {effects.median():.2f})"


def _effects(fit: Fitted) -> list[Block]:
    effects = design_effects(fit, standardized=False)["deff"]
    rows = [[str(name), number(effect, 2)] for name, effect in effects.nlargest(MOST_LISTED).items()]
    text = f"The draws are rescaled to the design. The design effects run {effects_range(fit)}"
    rest = "; fit.design_effects() has all, and these are the largest." if len(effects) > MOST_LISTED else "."
    return [Paragraph(text + rest), Table(["", "Design effect"], rows)]
