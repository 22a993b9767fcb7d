"""The option of `semstan fit` that prints direct, indirect and total effects."""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from semstan.cli.values import pairs
from semstan.errors import SemstanError

if TYPE_CHECKING:
    from semstan.api.fit import Fit
    from semstan.api.model import Model


def add_effects(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("effects").add_argument
    add(
        "--effects",
        nargs="*",
        metavar="NAME",
        help="also print direct, indirect and total effects: all that are mediated, those on an OUTCOME, or those of "
        "OUTCOME PREDICTOR",
    )
    add(
        "--at",
        **pairs("NAME=VALUES", lambda values: values.split(",")),
        default=argparse.SUPPRESS,
        help="the moderators' values, as in w=-1,0,1 (default: the mean and one SD to either side)",
    )


def check_effects(model: "Model", arguments: argparse.Namespace) -> None:
    """What can be told before sampling."""
    from semstan.results.effects.conditions import checked_paths

    if arguments.effects is None:
        if "at" in arguments:
            raise SemstanError("--at gives the values for --effects. Add that.")
    elif len(arguments.effects) > 2:
        raise SemstanError("--effects takes at most two names: an outcome and a predictor.")
    else:
        outcome, predictor = _ends(arguments)
        checked_paths(model.spec, model.datasets[0], outcome, predictor, specific=True)


def _ends(arguments: argparse.Namespace) -> tuple[str | None, str | None]:
    """The outcome and the predictor, as far as they are named."""
    names = iter(arguments.effects)
    return next(names, None), next(names, None)


def effect_sections(fit: "Fit[Any]", arguments: argparse.Namespace) -> Iterator[str]:
    from semstan.output.document import Section
    from semstan.output.tables import Columns

    titles = {"Effects": False} | ({"Standardized Effects": True} if arguments.standardized else {})
    for title, standardized in titles.items() if arguments.effects is not None else ():
        at = getattr(arguments, "at", None)
        frame = fit.effects(*_ends(arguments), at=at, standardized=standardized, prob=arguments.prob)
        lines = frame.to_dict("records")
        shown = {
            "pair": list(map(_pair, lines)),
            "effect": list(map(_effect, lines)),
            "where": list(map(_where, lines)),
        }
        yield str(Section(title, [Columns(arguments.prob).table(list(shown), frame.assign(**shown))]))


def _pair(line: dict[Any, Any]) -> str:
    places = [f"{key.removeprefix('latent_')} {line[key]}" for key in ("group", "latent_class", "level") if key in line]
    places += [line["scale"]] if line.get("scale", line["outcome"]) != line["outcome"] else []
    return f"{line['predictor']} -> {line['outcome']}" + (f" ({'; '.join(places)})" if places else "")


def _effect(line: dict[Any, Any]) -> str:
    words = (f"{word} {line[key]}" for word, key in (("for", "moderator"), ("via", "via")) if line.get(key))
    return " ".join([line["effect"], *words])


def _where(line: dict[Any, Any]) -> str:
    import pandas as pd

    values = {
        key.removeprefix("at_"): value for key, value in line.items() if key.startswith("at_") and pd.notna(value)
    }
    return ", ".join(
        f"{name} = {value if isinstance(value, str) else f'{value:z.4g}'}" for name, value in values.items()
    )
