"""What `semstan fit` prints to help revise a model."""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from semstan.errors import SemstanError

if TYPE_CHECKING:
    import pandas as pd

    from semstan.api.fit import Fit

SHOWN = 10  # modifications


def add_revision(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("revising the model").add_argument
    add("--modifications", action="store_true", help=f"also print the {SHOWN} restrictions that cost most in fit")
    add("--group-differences", action="store_true", help="also print how groups differ under --group-similar")
    add("--design-effects", action="store_true", help="also print every design effect of --weights, --strata and --psu")
    add(
        "--moderation",
        action="store_true",
        help="also print the parameters of :~ at typical values of their moderators",
    )


def check_revision(arguments: argparse.Namespace) -> None:
    if arguments.group_differences and "group_similar" not in arguments:
        raise SemstanError("--group-differences is for a model with --group-similar, as in intercepts=0.1.")
    if arguments.design_effects and not any(name in arguments for name in ("weights", "strata", "psu")):
        raise SemstanError("--design-effects is for a model with --weights, --strata or --psu.")


def revision_tables(fit: "Fit", arguments: argparse.Namespace) -> Iterator[str]:
    if arguments.modifications:
        table = fit.modifications().head(SHOWN)
        yield _printed("Modification Indices", table.loc[:, (table != "").any()])
    if arguments.group_differences:
        yield _printed("Differences from the Other Groups", fit.group_differences(prob=arguments.prob))
    if arguments.design_effects:
        yield _printed("Design Effects", fit.design_effects().dropna(axis="columns", how="all"))
    if arguments.moderation:
        has_any = any(row.moderation and not row.hidden for row in fit.fitted.spec.rows)
        yield _printed("Moderated Parameters", fit.moderation(prob=arguments.prob) if has_any else fit.estimates()[:0])


def _printed(title: str, table: "pd.DataFrame") -> str:
    from semstan.output.document import Code, Section, number

    text = table.to_string(index=False, float_format=number, na_rep="") if len(table) else "There are none."
    return str(Section(title, [Code(text)]))
