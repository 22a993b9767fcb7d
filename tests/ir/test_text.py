from spec_helpers import CFA, Facts, build


def test_the_lines_show_how_the_model_was_read():
    spec = build(CFA + "y ~ f*g + b*sex; x1 ~~ 0.5*x1; x2 + x3 ~ k*1; d := b*2; b + 2*k == 1")
    assert list(spec.equations) == [
        "f =~ 1*x1 + x2 + x3",
        "g =~ 1*x4 + x5 + x6",
        "y ~ f + g + f:g + b*sex_m",
        "f ~~ g",
        "x1 ~~ 0.5*x1",
        "x2 + x3 ~ k*1",
        "b + 2*k == 1",
        "d := b*2",
    ]


def test_levels_have_headings():
    spec = build('level: 1\ny ~ rv("s")*x\nlevel: 2\ny ~~ s', cluster="id")
    between = ["level: between", "  y ~~ s", "  y ~~ y; s ~~ s", "  s ~ 1"]
    assert list(spec.equations) == ["level: within", '  y ~ rv("s")*x', *between]


def test_what_groups_share_is_said_once():
    spec = build("f =~ x1 + x2 + x3", group="site", group_equal=["loadings", "intercepts"], group_partial=["x3~1"])
    assert list(spec.equations) == [
        "f =~ 1*x1 + x2 + x3",
        "f ~ c(0, NA)*1",
        "# loadings equal across groups",
        "# intercepts equal across groups, except x3 ~1",
    ]


def test_groups_with_models_of_their_own_have_blocks():
    spec = build("group: 1\ny ~ x\ngroup: 2\ny ~ x + m", group="site")
    assert list(spec.equations) == ['group: "North"', "  y ~ x", 'group: "South"', "  y ~ x + m"]


def test_forty_groups_take_as_many_lines_as_two():
    def count(n, **options):
        return len(build(CFA, Facts(sites=tuple(map(str, range(n)))), group="site", **options).equations)

    for options in ({}, {"identification": "effects"}, {"group_equal": ["loadings"], "identification": "standardized"}):
        assert count(40, **options) == count(2, **options)
