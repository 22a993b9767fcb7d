"""What the speed benchmark fits: simulated models that nobody tuned for, and some large or public ones."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import semstan


@dataclass(frozen=True)
class Workload:
    """`data` takes a multiple of the usual size, and the folder that holds the public data sets."""

    model: str
    data: Callable[[int, Path], pd.DataFrame]
    options: dict[str, Any] = field(default_factory=dict)
    sampling: dict[str, int] = field(default_factory=dict)


def factors(names: str, items: int, values: bool = False) -> str:
    """Factor `a` has the items a1, a2, ...; with `values` they have loadings, and the factors covary."""
    loadings = [f"{value:.2f}*" * values for value in (1, *np.linspace(0.7, 1.3, items - 1))]
    lines = [f"{name} =~ " + " + ".join(f"{value}{name}{i}" for i, value in enumerate(loadings, 1)) for name in names]
    lines += [f"{a} ~~ 0.3*{b}" for a in names for b in names if a < b and values]
    return "\n".join(lines) + "\n"


def levels(within: str, between: str) -> str:
    return f"level: within\n{within}\nlevel: between\n{between}"


def thresholds(names: str, items: int, cuts: str = "-1*t1 + 0*t2 + 1.2*t3") -> str:
    return "".join(f"{name}{item} | {cuts}\n" for name in names for item in range(1, items + 1))


def simulated(population: str, n: int, **design: Any) -> Callable[[int, Path], pd.DataFrame]:
    return lambda size, _: semstan.simulate(population, n * size, seed=1, **design)


def of_design(population: str, model: str, n: int, cluster_size: Any, **options: Any) -> Workload:
    """`options` serve both to simulate and to fit."""
    return Workload(model, simulated(population, n, cluster_size=cluster_size, **options), options)


def in_groups(population: str, groups: int, rows: int) -> Callable[[int, Path], pd.DataFrame]:
    def data(size: int, folder: Path) -> pd.DataFrame:
        frame = simulated(population, groups * rows)(size, folder)
        return frame.assign(site=frame.index % groups)

    return data


def planned(size: int, folder: Path) -> pd.DataFrame:
    frame = simulated(factors("abcd", 15, True), 2000)(size, folder)
    return frame.mask(np.random.default_rng(1).random(frame.shape).argsort(axis=1) >= 10)


def booklets(size: int, folder: Path) -> pd.DataFrame:
    frame = simulated(factors("abcd", 15, True), 2000)(size, folder)
    masks = np.array([np.isin(np.arange(60) % 6, blocks) for blocks in combinations(range(6), 2)])
    return frame.where(masks[frame.index % len(masks)])


def with_demographics(rows: int) -> Callable[[int, Path], pd.DataFrame]:
    """Sex and four levels of education, each missing in 5% of the rows, beside a continuous age."""

    def data(size: int, folder: Path) -> pd.DataFrame:
        rng, n = np.random.default_rng(1), rows * size
        people = pd.DataFrame({"age": rng.normal(40, 10, n), "sex": rng.integers(0, 2, n)})
        people["years"] = rng.choice([9, 12, 15, 18], n, p=[0.2, 0.45, 0.3, 0.05])
        frame = semstan.simulate(THREE + "a + b + c ~ 0.02*age + 0.4*sex + 0.1*years", covariates=people, seed=1)
        lacks = rng.random((2, n)) < 0.05
        return frame.assign(sex=frame.sex.mask(lacks[0]), education=frame.years.astype("category").mask(lacks[1]))

    return data


def surveyed(population: str, rows: int) -> Callable[[int, Path], pd.DataFrame]:
    """With unequal weights, and PSUs of 20 rows in 4 strata."""

    def data(size: int, folder: Path) -> pd.DataFrame:
        frame = simulated(population, rows)(size, folder)
        weight = np.random.default_rng(1).lognormal(5, 0.6, len(frame))
        return frame.assign(weight=weight, psu=frame.index // 20, stratum=frame.index // 20 % 4)

    return data


def curved(size: int, folder: Path) -> pd.DataFrame:
    """`y` is a sine of a factor, and `z` one of its first indicator."""
    rng, n = np.random.default_rng(1), 400 * size
    factor = rng.normal(size=n)
    frame = pd.DataFrame({f"a{item}": factor + 0.5 * rng.normal(size=n) for item in range(1, 5)})
    return frame.assign(y=rng.normal(np.sin(1.5 * factor), 0.5), z=rng.normal(np.sin(1.5 * frame.a1), 0.5))


def trajectories(rows: int) -> Callable[[int, Path], pd.DataFrame]:
    """Five waves of linear growth in three classes."""

    def data(size: int, folder: Path) -> pd.DataFrame:
        rng, n = np.random.default_rng(1), rows * size
        means = np.array([[0, 0], [3, -0.2], [0.5, 0.9]])[rng.choice(3, n, p=[0.55, 0.3, 0.15])]
        level, slope = rng.normal(means, [0.8, 0.2]).T
        return pd.DataFrame({f"y{wave + 1}": rng.normal(level + wave * slope, 0.7) for wave in range(5)})

    return data


def answers(rows: int, items: int, classes: int) -> Workload:
    """A latent class analysis of binary items."""

    def data(size: int, folder: Path) -> pd.DataFrame:
        rng, n = np.random.default_rng(1), rows * size
        shares, chances = np.linspace(2, 1, classes), rng.choice([0.15, 0.5, 0.85], (classes, items))
        own = chances[rng.choice(classes, n, p=shares / shares.sum())]
        return pd.DataFrame(rng.binomial(1, own), columns=[f"u{item}" for item in range(1, items + 1)])

    return Workload(factors("u", items).replace("u =~", "class =~"), data, {"classes": classes, "ordered": True})


def diaries(population: str, persons: int, days: int, **design: Any) -> Callable[[int, Path], pd.DataFrame]:
    return simulated(population, persons, cluster_size=days, time="day", **design)


def nine_effects(days: int, correlation: float, skipped: bool = False) -> Workload:
    """Two means, four lags, two log variances, and the log variance of a common factor of the innovations.

    A fifth of the values are missing: each on its own, or both of a `skipped` day together.
    """
    within = (
        'a ~ rv("aa")*lag(a) + rv("ab")*lag(b); b ~ rv("ba")*lag(a) + rv("bb")*lag(b); common =~ 1*a + 1*b\n'
        'a ~~ rv("va")*a + 0*b; b ~~ rv("vb")*b; common ~~ rv("vc")*common'
    )
    means = {"a": 3, "b": 2, "aa": 0.35, "ab": 0.15, "ba": 0.1, "bb": 0.3, "va": -0.5, "vb": -0.4, "vc": -1}
    sds = dict(zip(means, (1, 0.8, 0.15, 0.1, 0.1, 0.15, 0.5, 0.5, 0.6), strict=True))
    values = [f"{name} ~ {mean}*1; {name} ~~ {sds[name] ** 2:.4f}*{name}" for name, mean in means.items()]
    values += [f"{a} ~~ {correlation * sds[a] * sds[b]:.4f}*{b}" for a, b in combinations(means, 2)]
    fitted = [f"{a} ~~ {'' if correlation else '0*'}{b}" for a, b in combinations(means, 2)]
    data = diaries(levels(within, "\n".join(values)), 200, days, missing_rate={"day": 0.2} if skipped else 0.2)
    return Workload(levels(within, "\n".join(fitted)), data, SERIES)


def pisa(size: int, folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "pisa_jordan.csv")


def bfi(size: int, folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "bfi.csv")


def holzinger_swineford(size: int, folder: Path) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).parents[1] / "examples" / "data" / "holzinger_swineford.csv")


def exploratory(count: int, items: list[str]) -> str:
    return " + ".join(f'efa("b")*f{number}' for number in range(1, count + 1)) + " =~ " + " + ".join(items)


def bfi_300(size: int, folder: Path) -> pd.DataFrame:
    return bfi(size, folder).filter(regex="^[NEC][1-5]$").dropna().head(300)


def scales(**items: str) -> str:
    return "\n".join(f"{name} =~ {' + '.join(listed.split())}" for name, listed in items.items())


def of_family(family: str, names: str, items: int, rows: int, cuts: str = "") -> Workload:
    """Factors whose items all have one family."""
    options = {"families": {f"{name}{item}": family for name in names for item in range(1, items + 1)}}
    population = factors(names, items, True) + (thresholds(names, items, cuts) if cuts else "")
    return Workload(factors(names, items), simulated(population, rows, **options), options)


def nominal(items: int, rows: int) -> Workload:
    """The nominal response model, with four categories."""
    options = {"families": {f"a{item}": "nominal" for item in range(1, items + 1)}}
    population = "a =~ " + " + ".join(f"0.7*{name}[2] + 1.4*{name}[3] + -0.6*{name}[4]" for name in options["families"])
    return Workload(
        factors("a", items), simulated(population, rows, **options), {**options, "identification": "standardized"}
    )


def with_zeros(model: str, values: str, family: str, outcomes: int, rows: int, **options: Any) -> Workload:
    families = {f"y{number}": family for number in range(1, outcomes + 1)}
    return Workload(model, simulated(values, rows, families=families), {"families": families, **options})


INFLATED = "y1 + zero(y1) ~ x + z", "y1 ~ 1*1 + 0.3*x + 0.2*z; zero(y1) ~ -1*1 + 0.5*x"
STEPS = "-1*t1 + 0.6*t2 + 0*t3 + 1.5*t4"
ORDINAL = {"ordered": True, "identification": "standardized"}
CLUSTERED = {"cluster": "cluster"}
SERIES = CLUSTERED | {"time": "day"}
INERTIA = 'y ~ rv("phi")*lag(y); y ~~ rv("v")*y'
DYNAMIC = levels(INERTIA, "phi ~ 0.3*1; phi ~~ 0.02*phi + 0.03*y; v ~~ 0.25*v + -0.15*y")
FIT_DYNAMIC = levels(INERTIA, "y ~~ phi + v; phi ~~ v")
STATE = 'a ~ rv("phi")*lag(a)'
LOCATION_SCALE = levels('y ~ 0.4*x; y ~~ rv("v")*y', "y + v ~ 0.3*w; v ~~ 0.3*v + 0.1*y")
THREE, FIT_THREE = factors("abc", 3, True), factors("abc", 3)
FIT_DEMOGRAPHICS = FIT_THREE + "a + b + c ~ age + sex + education"
PRODUCT = factors("ab", 4, True) + factors("c", 3, True) + "c ~ 0.4*a + 0.3*b + 0.2*a:b"
FIT_PRODUCT = factors("ab", 4) + factors("c", 3) + "c ~ a*b"
INTERCEPTS = levels(factors("a", 4, True) + "a ~ 0.4*x", factors("a", 4, True) + "a ~ 0.5*w")
FIT_INTERCEPTS = levels(factors("a", 4) + "a ~ x", factors("a", 4) + "a ~ w")
SLOPE = levels('y ~ rv("s")*x + 0.3*z', "s ~ 0.5*1 + 0.2*w\ns ~~ 0.1*s + 0.1*y")
FIT_SLOPE = levels('y ~ rv("s")*x + z', "s ~ w\ns ~~ y")
LATENT_SLOPE = levels(factors("a", 4, True) + 'y ~ rv("s")*a', "s ~ 0.5*1 + 0.2*w\ns ~~ 0.1*s")
FIT_LATENT_SLOPE = levels(factors("a", 4) + 'y ~ rv("s")*a', "s ~ w\ny ~~ y")
COUNTS = {"families": {f"a{item}": "poisson" for item in range(1, 6)}}
COUNT_SLOPE = levels('y ~ rv("s")*x', "s ~ 0.3*1\ns ~~ 0.1*s + 0.05*y\ny ~~ 0.3*y")
COUNT_Y = {"families": {"y": "poisson"}}
GROWTH = "i =~ 1*y1 + 1*y2 + 1*y3 + 1*y4 + 1*y5\ns =~ 0*y1 + 1*y2 + 2*y3 + 3*y4 + 4*y5"
TWO_PARTS = GROWTH + "\nu =~ " + " + ".join(f"1*zero(y{wave})" for wave in range(1, 6))
COSTS = TWO_PARTS + "\ni ~ 7*1; s ~ 0.2*1; u ~ -0.5*1; s ~~ 0.1*s; u ~~ 2*u; i ~~ -0.6*u"
THREE_CLASSES = {"kind": "growth", "classes": 3}
NEC = {"neuro": "N1 N2 N3 N4 N5", "extra": "E4 E1 E2 E3 E5", "order": "C1 C2 C3 C4 C5"}

SURVEY = {"weights": "weight", "strata": "stratum", "psu": "psu"}
FEATURES = {
    "sem": Workload(factors("abc", 4) + "c ~ a + b", simulated(factors("abc", 4, True), 400)),
    "cross_loadings": Workload(factors("abc", 4), simulated(factors("abc", 4, True), 400), {"cross_loadings": True}),
    "residual_covariances": Workload(
        factors("abc", 4), simulated(factors("abc", 4, True), 400), {"residual_covariances": True}
    ),
    "missing": Workload(factors("abc", 4), simulated(factors("abc", 4, True), 400, missing_rate=0.05)),
    "missing_categories": Workload(FIT_DEMOGRAPHICS, with_demographics(400)),
    "groups": Workload(FIT_THREE, in_groups(THREE, 3, 200), {"group": "site", "group_equal": ["loadings"]}),
    "product": Workload(FIT_PRODUCT, simulated(PRODUCT, 400)),
    "smooth": Workload("z ~ s(a1)", curved),
    "latent_smooth": Workload(factors("a", 4) + "y ~ s(a)", curved),
    "random_intercept": Workload(FIT_INTERCEPTS, simulated(INTERCEPTS, 80, cluster_size=[4, 8, 12]), CLUSTERED),
    "random_slope": Workload(FIT_SLOPE, simulated(SLOPE, 80, cluster_size=[4, 8, 12]), CLUSTERED),
    "latent_slope": Workload(FIT_LATENT_SLOPE, simulated(LATENT_SLOPE, 80, cluster_size=[4, 8, 12]), CLUSTERED),
    "ordinal": Workload(factors("a", 6), simulated(factors("a", 6, True) + thresholds("a", 6), 300), ORDINAL),
    "ordinal_groups": Workload(
        factors("a", 6),
        in_groups(factors("a", 6, True) + thresholds("a", 6), 2, 200),
        ORDINAL | {"group": "site", "group_equal": ["loadings", "thresholds"]},
    ),
    "censored": of_family("censored(lower=-0.5)", "a", 5, 300),
    "partial_credit": of_family("partial_credit", "a", 6, 300, STEPS),
    "zero_inflated": with_zeros(INFLATED[0], INFLATED[1] + "; y1 | 5*shape", "zero_inflated_negative_binomial", 1, 500),
    "two_part_growth": with_zeros(TWO_PARTS, COSTS, "hurdle_lognormal", 5, 400, kind="growth"),
    "nominal": nominal(6, 400),
    "counts": Workload(factors("a", 5), simulated(factors("a", 5, True) + "a ~~ 0.4*a", 300, **COUNTS), COUNTS),
    "growth_mixture": Workload(GROWTH, trajectories(1000), THREE_CLASSES),
    "latent_classes": answers(1000, 10, 3),
    "three_levels": Workload(
        FIT_INTERCEPTS.replace("between", "class") + "\nlevel: school\n" + factors("a", 4),
        simulated(
            INTERCEPTS.replace("between", "class") + "\nlevel: school\n" + factors("a", 4, True),
            60,
            cluster="school/class",
            cluster_size={"school": [2, 4, 6], "class": [4, 8, 12]},
        ),
        {"cluster": "school/class"},
    ),
    "crossed": Workload(
        "level: within; y ~ x; level: student; y ~ z; level: rater; y ~ w",
        simulated(
            "level: within; y ~ 0.4*x; level: student; y ~ 0.3*z; level: rater; y ~ 0.3*w",
            300,
            cluster=["student", "rater"],
            cluster_size={"student": [3, 5, 8], "rater": [20, 40]},
        ),
        {"cluster": ["student", "rater"]},
    ),
    "dynamic": Workload(FIT_DYNAMIC, diaries(DYNAMIC, 100, 100, missing_rate={"day": 0.15}), SERIES),
    "dynamic_factor": Workload(
        levels(factors("a", 3) + STATE, factors("a", 3)),
        diaries(levels(factors("a", 3, True) + STATE, factors("a", 3, True) + "phi ~ 0.3*1; phi ~~ 0.03*phi"), 100, 50),
        SERIES,
    ),
    "location_scale": Workload(
        levels('y ~ x; y ~~ rv("v")*y', "y + v ~ w; y ~~ v"), simulated(LOCATION_SCALE, 100, cluster_size=30), CLUSTERED
    ),
}
SHORT = {"draws": 250}
LARGE = {
    "million_rows": Workload(FIT_THREE, simulated(THREE, 1_000_000)),
    "100_items": Workload(factors("abcdefghij", 10), simulated(factors("abcdefghij", 10, True), 1000)),
    "250_patterns": Workload(factors("abc", 5), simulated(factors("abc", 5, True), 380, missing_rate=0.17)),
    "1000_patterns": Workload(factors("abc", 5), simulated(factors("abc", 5, True), 2500, missing_rate=0.17)),
    "missing_categories_10000": Workload(FIT_DEMOGRAPHICS, with_demographics(10_000)),
    "auxiliary": Workload(
        factors("abc", 4),
        simulated(factors("abc", 4, True) + "u ~ 0.5*a\nv ~ 0.5*b", 400, missing_rate=0.05),
        {"auxiliary": ["u", "v"]},
    ),
    "missing_within_covariate": Workload(
        FIT_INTERCEPTS, simulated(INTERCEPTS, 80, cluster_size=[4, 8, 12], missing_rate={"x": 0.2}), CLUSTERED
    ),
    "missing_100000": Workload(factors("abc", 4), simulated(factors("abc", 4, True), 100_000, missing_rate=0.05)),
    "booklets": Workload(factors("abcd", 15), booklets),
    "planned_missing": Workload(factors("abcd", 15), planned, sampling=SHORT),
    "10_groups": Workload(FIT_THREE, in_groups(THREE, 10, 1000), {"group": "site"}),
    "30_groups": Workload(FIT_THREE, in_groups(THREE, 30, 1000), {"group": "site"}),
    "30_groups_invariant": Workload(
        FIT_THREE, in_groups(THREE, 30, 1000), {"group": "site", "group_equal": ["loadings", "intercepts"]}
    ),
    "moderated": Workload(
        "f =~ x1 + l*x2 + x3 + x4; f ~~ v*f; f + x2 ~ age; l + v :~ age",
        simulated("f =~ 1*x1 + 1*x2 + l*x2 + 1*x3 + 1*x4; f ~~ 1*f + v*f; f ~ 0.3*age; l + v :~ 0.2*age", 1000),
    ),
    "growth_mixture_100000": Workload(GROWTH, trajectories(100_000), THREE_CLASSES),
    "30_items_5_classes": answers(2000, 30, 5),
    "product_10000": Workload(FIT_PRODUCT, simulated(PRODUCT, 10_000)),
    "product_100000": Workload(FIT_PRODUCT, simulated(PRODUCT, 100_000)),
    "ordinal_product": Workload(
        factors("ab", 4) + "y ~ a*b",
        simulated(factors("ab", 4, True) + thresholds("ab", 4) + "y ~ 0.4*a + 0.3*b + 0.2*a:b", 400),
        ORDINAL,
    ),
    "three_level_slopes_200000": Workload(
        'level: within; y ~ rv("s")*x; level: class; y ~~ s; level: school; y ~ w; y ~~ s',
        simulated(
            'level: 1; y ~ rv("s")*x; level: 2; y ~~ 0.3*y; s ~~ 0.1*s; level: 3; y ~ 0.3*w; s ~~ 0.1*s',
            2000,
            cluster="school/class",
            cluster_size={"school": [3, 5, 7], "class": [15, 20, 25]},
        ),
        {"cluster": "school/class"},
    ),
    "crossed_3000_by_1000": Workload(
        "level: within; y ~ x; level: student; y ~ z; level: rater; y ~ w",
        simulated(
            "level: within; y ~ 0.4*x; level: student; y ~ 0.3*z; level: rater; y ~ 0.3*w",
            3000,
            cluster=["student", "rater"],
            cluster_size={"student": [12, 24, 36], "rater": [24, 120]},
        ),
        {"cluster": ["student", "rater"]},
    ),
    "dynamic_2000": Workload(FIT_DYNAMIC, diaries(DYNAMIC, 2000, 30, missing_rate={"day": 0.15}), SERIES),
    "nine_effects": nine_effects(100, 0.3),
    "nine_effects_independent": nine_effects(100, 0),
    "nine_effects_1000_days": nine_effects(1000, 0.3),
    "nine_effects_skipped": nine_effects(100, 0.3, skipped=True),
    "nine_effects_skipped_1000_days": nine_effects(1000, 0.3, skipped=True),
    "ordinal_two_level": Workload(
        levels(factors("a", 4), factors("a", 4)),
        simulated(
            levels(factors("a", 4, True) + thresholds("a", 4), factors("a", 4, True)), 60, cluster_size=[4, 8, 12]
        ),
        ORDINAL | CLUSTERED,
    ),
    "binary_three_levels": of_design(
        "level: 1; y ~ 0.4*x; y | 0*t1; level: 2; y ~~ 0.4*y; level: 3; y ~ 0.3*w; y ~~ 0.3*y",
        "level: 1; y ~ x; level: 2; y ~~ y; level: 3; y ~ w",
        100,
        {"school": [2, 4, 6], "class": [10, 15, 20]},
        cluster="school/class",
        families={"y": "logit"},
    ),
    "ordinal_three_levels": of_design(
        "".join(f"level: {level}\n{factors('a', 4, True)}" for level in (3, 2, 1)) + thresholds("a", 4),
        "".join(f"level: {level}\n{factors('a', 4)}" for level in (1, 2, 3)),
        40,
        {"school": [2, 4, 6], "class": [4, 8, 12]},
        cluster="school/class",
        families=dict.fromkeys(["a1", "a2", "a3", "a4"], "probit"),
    ),
    "random_items": of_design(
        "level: 1; y | 0*t1; level: 2; y ~~ 1.2*y; level: 3; y ~~ 0.8*y",
        "level: 1; y | t1; level: 2; y ~~ y; level: 3; y ~~ y",
        300,
        {"person": 30, "item": 300},
        cluster=["person", "item"],
        families={"y": "logit"},
    ),
    "crossed_counts": of_design(
        "level: 1; y ~ 0.2*x; level: 2; y ~~ 0.4*y; level: 3; y ~ 1*1; y ~~ 0.3*y",
        "level: 1; y ~ x; level: 2; y ~~ y; level: 3; y ~~ y",
        300,
        {"person": [6, 12, 18], "item": [60, 180]},
        cluster=["person", "item"],
        **COUNT_Y,
    ),
    "ordinal_dynamic_factor": of_design(
        levels(
            factors("a", 4, True) + thresholds("a", 4) + 'a ~ rv("phi")*lag(a)',
            factors("a", 4, True) + "phi ~ 0.4*1; phi ~~ 0.03*phi",
        ),
        levels(factors("a", 4) + 'a ~ rv("phi")*lag(a)', factors("a", 4)),
        100,
        50,
        cluster="person",
        time="day",
        families=dict.fromkeys(["a1", "a2", "a3", "a4"], "probit"),
    ),
    "censored_5000": of_family("censored(lower=-0.5, upper=2)", "abc", 4, 5000),
    "zero_inflated_100000": with_zeros(*INFLATED, "zero_inflated_poisson", 1, 100_000),
    "nominal_3000": nominal(12, 3000),
    "partial_credit_3000": of_family("partial_credit", "a", 20, 3000, STEPS),
    "poisson_slope": Workload(
        levels('y ~ rv("s")*x', "s ~~ y"), simulated(COUNT_SLOPE, 50, cluster_size=20, **COUNT_Y), COUNT_Y | CLUSTERED
    ),
    "weighted": Workload(FIT_THREE, surveyed(THREE, 2000), SURVEY),
    "weighted_product": Workload(
        factors("ab", 4) + "y ~ a*b", surveyed(factors("ab", 4, True) + "y ~ 0.4*a + 0.3*b + 0.2*a:b", 6000), SURVEY
    ),
    "5000_intercepts": Workload(FIT_INTERCEPTS, simulated(INTERCEPTS, 5000, cluster_size=[30, 50, 70]), CLUSTERED),
    "5000_slopes": Workload(FIT_SLOPE, simulated(SLOPE, 5000, cluster_size=[30, 50, 70]), CLUSTERED),
    "5000_latent_slopes": Workload(
        FIT_LATENT_SLOPE, simulated(LATENT_SLOPE, 5000, cluster_size=[30, 50, 70]), CLUSTERED
    ),
}
BFI_ITEMS = [f"{scale}{item}" for scale in "ACENO" for item in range(1, 6)]
PUBLIC = {
    "hs_confirmatory": Workload(scales(visual="x1 x2 x3", textual="x4 x5 x6", speed="x7 x8 x9"), holzinger_swineford),
    "hs_exploratory": Workload(exploratory(3, [f"x{item}" for item in range(1, 10)]), holzinger_swineford),
    "bfi_exploratory_continuous": Workload(exploratory(5, BFI_ITEMS), bfi),
    "bfi_exploratory": Workload(exploratory(5, BFI_ITEMS), bfi, ORDINAL),
    "pisa": Workload(
        scales(
            enjoy="enjoy1 enjoy2 enjoy3 enjoy4 enjoy5",
            concept="academic1 academic2 academic3 academic4 academic5 academic6",
            career="career1 career2 career3 career4",
        )
        + "\ncareer ~ enjoy*concept + enjoy:enjoy + concept:concept",
        pisa,
    ),
    "bfi_residual_covariance": Workload("neurotic =~ N1 + N2 + N3 + N4 + N5\nN1 ~~ N2", bfi, ORDINAL),
    "bfi_three_factors": Workload(scales(**NEC), bfi_300, ORDINAL),
    "bfi_five_factors": Workload(scales(**NEC, agree="A2 A1 A3 A4 A5", open="O1 O2 O3 O4 O5"), bfi, ORDINAL),
}
WORKLOADS = FEATURES | LARGE | PUBLIC
