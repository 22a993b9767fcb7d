"""Latent classes in a summary or a report, and distal outcomes as they are printed."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from semstan.inference.posterior import Change
from semstan.ir.table import ROW_LEVEL
from semstan.numerics.row_classes import are_inside_clusters, obstacle
from semstan.output.document import Block, Document, Paragraph, Section, Summarized, Table, digits_for, number
from semstan.output.tables import Columns
from semstan.results.classes import membership
from semstan.results.classes.profiles import class_profiles
from semstan.results.edits import has_changed
from semstan.results.fitted import Fitted


def has_classes(fit: Fitted) -> bool:
    """Whether this is a mixture's posterior, under the model's own likelihood."""
    return fit.spec.classes > 1 and not fit.posterior.prior_only and not has_changed(fit.posterior, Change.LIKELIHOOD)


def has_probabilities(fit: Fitted) -> bool:
    """Some classes of rows inside clusters have none."""
    return has_classes(fit) and not (are_inside_clusters(fit.spec) and obstacle(fit.spec, fit.datasets[0]))


def class_sections(fit: Fitted, columns: Columns) -> Iterator[Section]:
    if not has_classes(fit):
        return
    yield Section("Latent Classes", _sizes(fit, columns))
    profiles = class_profiles(fit, None, columns.prob)
    note = "Each outcome's mean, or a category's probability, with its posterior SD. See fit.class_profiles()."
    yield Section("Class Profiles", [_side_by_side(profiles, fit.spec.classes), Paragraph(note)])
    if membership.has_predictors(fit.spec):
        yield Section("Odds Ratios of Membership", [_table(membership.class_odds(fit, 1, columns.prob), columns)])


def _sizes(fit: Fitted, columns: Columns) -> list[Block]:
    sizes = _table(membership.class_sizes(fit, columns.prob), columns)
    if not has_probabilities(fit):
        return [sizes]
    rows = [
        [*cells, f"{line['count']:,}", number(line[f"class_{line['likeliest']}"])]
        for cells, line in zip(sizes.rows, membership.classification(fit).to_dict("records"), strict=True)
    ]
    units = "rows" if fit.spec.class_level == ROW_LEVEL else "clusters"
    note = (
        f"Each class's share; the {units} for which it is likeliest, and their mean probability of it. "
        f"Entropy {membership.entropy(fit):.3f}."
    )
    return [Table([*sizes.header, "Likeliest", "Probability"], rows, sizes.text_columns), Paragraph(note)]


def _titles(frame: pd.DataFrame) -> pd.DataFrame:
    """The words for each line's quantity, group and class, as far as the frame has them."""
    titles = frame[[key for key in ("predictor", "name", "group") if key in frame]].astype(str)
    if "category" in frame:
        titles["name"] += (" = " + frame["category"]).where(frame["category"] != "", "")
    against = " vs. " + frame["against"].astype(str) if "against" in frame else ""
    return titles.assign(latent_class="class " + frame["latent_class"].astype(str) + against)


def _table(frame: pd.DataFrame, columns: Columns) -> Table:
    titles = _titles(frame)
    return columns.table(list(titles), frame.assign(**{name: titles[name] for name in titles}))


def _side_by_side(profiles: pd.DataFrame, classes: int) -> Table:
    stubs, rows = _titles(profiles).drop(columns="latent_class"), dict[tuple[str, ...], list[str]]()
    for stub, line in zip(stubs.itertuples(index=False), profiles.to_dict("records"), strict=True):
        digits = digits_for(line["sd"])
        cell = f"{number(line['median'], digits)} ({number(line['sd'], digits)})"
        rows.setdefault(tuple(stub), [""] * classes)[line["latent_class"] - 1] = cell
    header = [""] * stubs.shape[1] + [f"Class {count}" for count in range(1, classes + 1)]
    return Table(header, [[*stub, *cells] for stub, cells in rows.items()], stubs.shape[1])


@dataclass(frozen=True, eq=False, repr=False)
class Distal(Summarized):
    """`table` has each class's mean, or its probability of a `category`.

    `differences` has each `latent_class` less each earlier one, which it stands `against`.
    """

    table: pd.DataFrame
    differences: pd.DataFrame
    notes: tuple[str, ...]
    columns: Columns

    def summary(self) -> Document:
        gaps = _table(self.differences, self.columns)
        rows = [[*cells, number(p)] for cells, p in zip(gaps.rows, self.differences["p_positive"], strict=True)]
        return Document.of(
            [
                Section("Distal Outcomes", [_table(self.table, self.columns), *map(Paragraph, self.notes)]),
                Section("Differences Between Classes", [Table([*gaps.header, "P(>0)"], rows, gaps.text_columns)]),
            ]
        )
