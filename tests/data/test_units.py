"""The units of nested and crossed levels in the data, and what the analysis makes of them."""

import numpy as np
import pandas as pd
import pytest

from semstan.api.reading import read_problem
from semstan.data.components import components
from semstan.errors import SemstanError

TEXT = "level: 1; y ~ x; level: 2; y ~ z; level: 3; y ~ w"
EMPTY = "level: 1; y ~ x"


def pupils(schools=12, classes=3, size=4):
    """The ids of `class` start anew in each school, and those of `room` don't."""
    rng, room = np.random.default_rng(1), np.arange(schools * classes).repeat(size)
    school, rater = room // classes, rng.integers(7, size=len(room))
    z, w, u, v, x = (
        rng.normal(size=unit.max() + 1)[unit] for unit in (room, school, room, school, np.arange(len(room)))
    )
    y = 0.5 * x + u + 2 * v + rng.normal(size=len(room))
    return pd.DataFrame({"school": school, "class": room % classes, "room": room, "rater": rater}).assign(
        x=x, z=z, w=w, y=y
    )


DATA = pupils()


def read(data=DATA, text=TEXT, cluster="school/class", **options):
    return read_problem(text, data, {"cluster": cluster, **options})[1]


def changed(column, row, value):
    return DATA.assign(**{column: DATA[column].mask(DATA.index == row, value)})


def test_a_class_id_may_recur_in_other_schools():
    (dataset,) = read().datasets
    assert (dataset.unit(2) == DATA.room).all() and (dataset.unit(3) == DATA.school).all()
    assert (dataset.unit_ids(2)[4], dataset.unit_ids(2).name, dataset.unit_ids(3)[4]) == ("1/1", "school/class", 4)


def test_a_column_with_a_slash_wins():
    assert len(read(DATA.assign(**{"school/class": DATA.room}), EMPTY).spec.levels) == 2


def test_a_row_without_an_id_is_dropped():
    data = changed("school", 3, np.nan).assign(**{"class": DATA["class"].mask(DATA.index < 5)})
    assert read(data).datasets[0].dropped == {"missing school": 1, "missing class": 4}


@pytest.mark.parametrize(
    ("cluster", "words"),
    [(["school", "class"], 'write "school/class"'), (["room", "school"], 'the same with "school/room"')],
)
def test_crossed_levels_that_look_nested_get_a_note(cluster, words):
    assert words in " ".join(read(text=EMPTY, cluster=cluster).datasets[0].notes)


@pytest.mark.parametrize(
    ("data", "text", "cluster", "words"),
    [
        (changed("school", 13, 5), EMPTY, "school/room", "room 3 lies in school 1, but in row 13 it is in school 5"),
        (changed("z", 12, 0.25), TEXT, "school/class", "inside class 0 of school 1: .* 0.25, the latter in row 12"),
        (changed("w", 14, 0.25), TEXT, "school/class", "inside school 1: .* 0.25, the latter in row 14"),
        (DATA, EMPTY, "room/school", 'The outer level comes first.* write "school/room"'),
        (DATA.assign(copy=DATA.room), EMPTY, ["room", "copy"], "can't be told apart"),
        (DATA.assign(school=1), EMPTY, "school/room", "only one school"),
        (DATA.assign(pupil=DATA.index), EMPTY, "school/pupil", "Every pupil has a single row"),
        (DATA, "level: 1; z + y ~ x", "school/class", "z never varies inside a class"),
        (DATA.assign(x=(DATA.x > 0).astype(float).mask(DATA.index < 40)), TEXT, "school/class", "lacks 40 of its 144"),
    ],
)
def test_refusals(data, text, cluster, words):
    with pytest.raises(SemstanError, match=words):
        read(data, text, cluster)


def test_incomplete_covariates_have_an_intercept_at_each_level_above():
    data = DATA.assign(x=DATA.x.mask(DATA.index % 9 == 0), z=DATA.z.mask(DATA.room == 2))
    spec = read(data).spec
    assert [level.latents for level in spec.levels] == [(), ("x (class part)",), ("x (school part)", "z (school part)")]


def test_balanced_components_are_those_of_the_analysis_of_variance():
    problem, table = read(), DATA.y.to_numpy().reshape(12, 3, 4)
    squares = table.var(axis=2, ddof=1).mean(), 4 * table.mean(axis=2).var(axis=1, ddof=1).mean()
    squares += (12 * table.mean(axis=(1, 2)).var(ddof=1),)
    found = [cov[0, 0] for cov in components(problem.spec, problem.datasets[0], 0).values()]
    assert found == pytest.approx([squares[0], (squares[1] - squares[0]) / 4, (squares[2] - squares[1]) / 12])


def test_fully_crossed_components_are_those_of_the_analysis_of_variance():
    data = DATA.assign(rater=DATA.index % 12)
    problem, table = read(data, EMPTY, ["school", "rater"]), DATA.y.to_numpy().reshape(12, 12)
    error = np.square(table - table.mean(axis=0) - table.mean(axis=1)[:, None] + table.mean()).sum() / 11**2
    found = [cov[0, 0] for cov in components(problem.spec, problem.datasets[0], 0).values()]
    assert found == pytest.approx([error, *(table.mean(axis=axis).var(ddof=1) - error / 12 for axis in (1, 0))])


def test_priors_do_not_depend_on_the_origin_of_a_slope_s_predictor():
    text = 'level: 1; y ~ rv("s")*x; level: 2; y + s ~ z; y ~~ s; level: 3; y + s ~ w; y ~~ s'
    shifted = DATA.assign(z=DATA.z + 2000, w=DATA.w - 500)
    one, other = ([row.prior and row.prior.arguments for row in read(data, text).spec.rows] for data in (DATA, shifted))
    assert one == other


def test_a_mean_at_two_levels_is_not_identified():
    assert "not identified" in str(read(text='level: 1; y ~ rv("s")*x; level: 2; s ~ 1; level: 3; s ~ 1').unidentified)


def with_categories(share):
    """`sex` and `band` are of the rows, and `private` of the schools, a third of which are."""
    lacks, rows = np.arange(len(DATA)) % 20 < 20 * share, DATA.index
    sex, band = pd.Series(1.0 * (DATA.x > 1)), pd.Series(np.array(list("abc"))[rows % 3])
    private = (1.0 * (DATA.school % 3 == 0)).mask(DATA.school >= 12 - round(12 * share))
    return DATA.assign(sex=sex.mask(lacks), band=band.mask(lacks), private=private, u=1 * (DATA.y > 0))


def test_missing_categories_count_as_normal_where_effects_are_linear():
    text = "level: 1; y ~ sex + band; level: 3; y ~ private"
    problem = read(with_categories(0.2), text)
    assert problem.plan.method == "levels" and len(problem.datasets[0]) == len(DATA)
    assert any("categories of sex, band, private count as normal" in note for note in problem.datasets[0].notes)
    with pytest.raises(SemstanError, match="private is categorical and lacks 4 of its 12 values"):
        read(with_categories(0.3), "level: 1; y ~ x; level: 3; y ~ private")


@pytest.mark.parametrize(
    ("text", "options"), [("y ~ x*sex", {}), ('y ~ rv("s")*sex', {}), ("u ~ sex", {"families": {"u": "poisson"}})]
)
def test_fewer_categories_may_be_missing_where_effects_are_not_linear(text, options):
    with pytest.raises(SemstanError, match="too many to treat as normal beside a product"):
        read(with_categories(0.2), f"level: 1; {text}", **options)


@pytest.mark.parametrize(
    ("text", "cluster", "level"),
    [
        ("level: 1; y ~ x + w", "school", "between"),
        ("level: 1; y ~ x + w", "school/class", "school"),
        ("level: 1; y ~ x; level: 2; y ~ w", "school/class", "school"),
    ],
)
def test_an_incomplete_covariate_must_be_named_at_its_own_level(text, cluster, level):
    """Its model would have a variance of 0 below that level. Complete, it may stand anywhere."""
    read(DATA, text, cluster)
    with pytest.raises(SemstanError, match=f"w never varies inside .* Name it at the {level} level"):
        read(DATA.assign(w=DATA.w.mask(DATA.school == 3)), text, cluster)
