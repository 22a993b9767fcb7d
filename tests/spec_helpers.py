"""Building and reading specs in tests of the language, without any data behind them."""

from dataclasses import dataclass, field

import pytest

from semstan.analysis.ambiguity import unambiguous_spec
from semstan.errors import SemstanError
from semstan.language.names import Names
from semstan.language.options import checked

CFA = "f =~ x1 + x2 + x3\ng =~ x4 + x5 + x6\n"
COLUMNS = (*(f"{stem}{n}" for stem in "xyuvw" for n in range(1, 10)), "x", "y", "m", "age", "sex", "town", "site", "id")


@dataclass
class Facts:
    """Items u1... have four categories, v1... two. `town` and `sex` are categorical, and `site` holds the groups."""

    columns: tuple = COLUMNS
    sites: tuple = ("North", "South")
    ordered: tuple = ()
    cluster_level: tuple = ()
    coded: dict = field(default_factory=lambda: {"town": ("town_b", "town_c"), "sex": ("sex_m",)})

    notes = ()

    def groups(self, column):
        return self.sites

    def is_ordered(self, column):
        return column in self.ordered

    def categories(self, column):
        return (0.0, 1.0) if column.startswith("v") else (1.0, 2.0, 3.0, 4.0)

    def declared_categories(self, column):
        return ()

    def nominal_categories(self, column):
        return "a", "b", "c"

    def dummies(self, column):
        return self.coded.get(column)

    def is_cluster_level(self, column, cluster, group):
        return column in self.cluster_level


FACTS = Facts()


def build(text, facts=FACTS, **options):
    return unambiguous_spec(text, checked(**options), facts)


def refusal(text, facts=FACTS, **options):
    with pytest.raises(SemstanError) as caught:
        build(text, facts, **options)
    return str(caught.value)


def rows(spec, name):
    return [spec.rows[index] for index in Names(spec).select(name)]


def row(spec, name):
    (only,) = rows(spec, name)
    return only


def values(spec, name):
    """A parameter's fixed value in each group and level, None where it is free."""
    return [one.value for one in rows(spec, name)]


def is_one_parameter(spec, *names):
    numbers = {one.parameter for name in names for one in rows(spec, name)}
    return len(numbers) == 1 and None not in numbers


def covariances(spec):
    return {spec.row_name(one) for one in spec.rows if one.is_covariance and not one.is_zero and not one.hidden}


def pointed_at(message):
    """The text above an error's caret."""
    *_, line, caret = message.splitlines()
    return line[caret.index("^") : len(caret)]
