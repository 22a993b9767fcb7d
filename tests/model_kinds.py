"""A small model of each kind that the numerics must integrate: text, columns of noise, and options."""

from brute_force import prepared, some_data, some_values
from zoo import levels

FACTORS = "X =~ x1 + x2\nZ =~ z1 + z2\n"
ITEMS = {"normal": "x1 x2 z1 z2 y"}
LOGIT = {"ordered": ["u1", "u2", "u3"], "link": "logit"}
PROBIT = {"ordered": ["u1", "u2", "u3"]}
U = {"ordinal": "u1 u2 u3"}
CLUSTERED = {"cluster": "cluster"}


KINDS = {
    "incomplete factor": ("f =~ a + b + c + d\nf ~ x\na ~~ b", {"normal": "a b c d x", "missing": "a c"}, {}),
    "feedback loop": ("a ~ b + x\nb ~ a + z\na ~~ b", {"normal": "a b x z", "missing": "a"}, {}),
    "groups": ("f =~ a + b + c", {"normal": "a b c", "missing": "b"}, {"group": "group"}),
    "product": (FACTORS + "y ~ X*Z", ITEMS | {"missing": "x1"}, {}),
    "square": ("X =~ x1 + x2\ny ~ X + X:X", ITEMS | {"missing": "y"}, {}),
    "two squares": (FACTORS + "y ~ X*Z + X:X + Z:Z", ITEMS, {}),
    "latent times observed": ("X =~ x1 + x2\ny ~ X*z1 + X:z1:z2", ITEMS, {}),
    "moderated mediation": (FACTORS + "Z ~ X + X:X\ny ~ Z + X:Z", ITEMS, {}),
    "missing factors": ("x1 ~ x2\nz1 ~ x2\ny ~ x1*z1", ITEMS | {"missing": "x1 z1"}, {}),
    "product without residual": (
        FACTORS + "M =~ y + w\nM ~ X:Z\nM ~~ 0*M\nv ~ M:X",
        {"normal": "x1 x2 z1 z2 y w v"},
        {},
    ),
    "logit items": ("f =~ u1 + u2 + u3", U | {"missing": "u2"}, LOGIT),
    "items and covariate": ("f =~ u1 + u2 + u3 + y\nf + u2 ~ x", U | {"normal": "x y", "missing": "y"}, PROBIT),
    "two factors": ("f =~ u1 + u2\ng =~ u3 + u2 + n", U | {"counts": "n"}, PROBIT | {"families": {"n": "poisson"}}),
    "second order": ("f =~ u1 + u2\ng =~ u3 + y\nh =~ 1*f + 1*g", U | {"normal": "y"}, LOGIT),
    "counts and heavy tails": (
        "f =~ y + n + m\nw ~ n + y",
        {"normal": "y w", "counts": "n m", "missing": "y"},
        {"families": {"n": "poisson", "m": "negative_binomial", "y": "student_t"}},
    ),
    "logit predicts": ("f =~ u1 + u2 + u3\ny ~ u1*f", U | {"normal": "y"}, LOGIT),
    "probit predicts": ("f =~ u1 + u2 + u3\ny ~ u1 + u1:f", U | {"normal": "y", "missing": "u1"}, PROBIT),
    "probit covaries": ("f =~ u1 + u2 + u3\nu1 ~~ u2", U | {"missing": "u2"}, PROBIT),
    "product of ordinal factors": ("f =~ u1 + u2\ng =~ u3 + x\ny ~ f*g", U | {"normal": "x y"}, LOGIT),
    "random intercept and slope": (
        levels('y ~ rv("s")*x', "y + s ~ w\ny ~~ s"),
        {"normal": "x y", "between": "w"},
        CLUSTERED,
    ),
    "two-level factor": (
        levels("f =~ a + b", "g =~ a + b + w\na ~~ 0*a\nb ~~ 0*b"),
        {"normal": "a b", "between": "w", "missing": "w"},
        CLUSTERED,
    ),
    "latent slope": (levels('f =~ a + b\ny ~ rv("s")*f', "y ~~ s"), {"normal": "a b y"}, CLUSTERED),
    "slope of a within part": (levels('x ~~ x\ny ~ rv("s")*x', "x ~~ s"), {"normal": "x y"}, CLUSTERED),
    "cross-level product": (
        levels("f =~ a + b\ny ~ f + f:g", "g =~ v + w\ny ~ g + g:g"),
        {"normal": "a b y", "between": "v w"},
        CLUSTERED,
    ),
    "within square and slope": (levels('f =~ a + b\ny ~ rv("s")*f + f:f', "y ~~ s"), {"normal": "a b y"}, CLUSTERED),
    "binary mixed model": (
        levels('u1 ~ rv("s")*x', "u1 ~~ s"),
        U | {"normal": "x"},
        CLUSTERED | {"ordered": ["u1"], "link": "logit"},
    ),
    "two-level items": (
        levels("f =~ u1 + u2 + u3", "g =~ u1 + u2 + u3\nu1 ~~ 0*u1\nu2 ~~ 0*u2\nu3 ~~ 0*u3"),
        U | {"missing": "u2"},
        CLUSTERED | PROBIT,
    ),
    "two-level probit predicts": (
        levels("u1 ~ x\ny ~ u1", "u1 ~~ y"),
        U | {"normal": "x y"},
        CLUSTERED | {"ordered": ["u1"]},
    ),
    "between-level item": (
        levels("y ~ x", "u1 ~ y"),
        {"normal": "x y", "between": "w"},
        CLUSTERED | {"ordered": ["u1"], "link": "logit"},
    ),
}


def example(kind, rows=12, seed=0):
    """The spec, values and dataset of a kind."""
    text, columns, options = KINDS[kind]
    frame = some_data(rows, seed, clusters=4, **columns)
    if kind == "between-level item":
        frame["u1"] = frame.cluster % 2
    spec, dataset = prepared(text, frame, **options)
    return spec, some_values(spec, seed), dataset
