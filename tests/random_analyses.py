"""Seeded random analyses of every kind, each beside a twin with its data or time scores coded otherwise."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

KINDS = ("regression", "factors", "items", "latent product", "growth", "two levels")
RECODINGS = ("shift", "rescale", "column")


@dataclass(frozen=True)
class Analysis:
    text: str
    data: pd.DataFrame
    options: dict


@dataclass
class Twins:
    """`moved` tells the rows that the recoding is meant to change; `renamed` maps the twin's predictors back."""

    first: Analysis
    second: Analysis
    moved: object
    standardized: bool = False
    renamed: dict = field(default_factory=dict)


def twins(kind, recoding, seed):
    rng = np.random.default_rng([KINDS.index(kind), RECODINGS.index(recoding), seed])
    study = _Study(rng, kind, needs_product=recoding == "column")
    return getattr(study, recoding)()


class _Study:
    """An outcome, observed or latent, of the covariates x and z and perhaps their product or the square of x."""

    def __init__(self, rng, kind, needs_product):
        self.rng, self.kind, self.n = rng, kind, 300
        self.product = self.pick("x:z", "x:x", *[None] * (not needs_product))
        self.terms = ["x", "z", *[self.product] * bool(self.product)]
        self.cluster = np.arange(self.n) // 6
        x = rng.normal(size=self.n)
        z = 1.0 * (x + rng.normal(size=self.n) > 0) if self.chance() else 0.6 * x + rng.normal(size=self.n)
        self.data = pd.DataFrame({"x": x, "z": z, "site": self.cluster % 2, "school": self.cluster})
        self.signal = 0.4 * x + 0.3 * z + 0.25 * {"x:z": x * z, "x:x": x * x, None: 0}[self.product]
        self.options, self.continuous, self.times = {}, [], None
        self.write = getattr(self, kind.replace(" ", "_"))()
        if kind != "items" and self.chance():
            missing = self.continuous[-1:] + ["x"] * (self.product is None and kind in ("regression", "factors"))
            self.data[missing] = self.data[missing].mask(rng.random((self.n, len(missing))) < 0.15)
        if kind != "latent product" and self.chance():
            self.options["group"] = "site"
            if kind in ("factors", "items"):
                self.options["group_equal"] = ["loadings", "thresholds" if kind == "items" else "intercepts"]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self):
        return self.rng.random() < 0.4

    def noise(self, sd=1.0):
        return sd * self.rng.normal(size=self.n)

    def measure(self, name, values, count=3):
        names = [f"{name}{k}" for k in range(1, count + 1)]
        self.data[names] = np.transpose([k / 3 + (1 - k / 10) * values + self.noise(0.6) for k in range(count)])
        self.continuous += names
        return f"{name} =~ {' + '.join(names)}\n"

    def regression(self):
        family = self.pick("normal", "student_t", "probit", "logit", "poisson", "negative_binomial")
        y = self.signal + self.noise()
        if family in ("probit", "logit"):
            y = np.digitize(y, self.pick([0.3], [-0.5, 0.3, 1.2]))
        elif family in ("poisson", "negative_binomial"):
            y = self.rng.poisson(np.exp(0.5 + 0.6 * y))
        self.data["y"], self.data["m"] = y, self.signal + self.noise()
        self.options["families"] = {"y": family}
        self.continuous += ["y"] * (family == "normal") + ["m"]
        return lambda terms, times: (
            f"m ~ {terms}\ny ~ {terms}" + (" + m" if family == "normal" else "\ny ~~ 0*m" * (family == "probit"))
        )

    def factors(self):
        f = self.signal + self.noise()
        text = self.measure("f", f) + self.measure("g", 0.5 * f + self.noise())
        self.options["identification"] = self.pick("marker", "standardized", "effects")
        return lambda terms, times: f"{text}f ~ {terms}\ng ~ f"

    def items(self):
        text = self.measure("f", self.signal + self.noise(0.7), 5)
        self.data[self.continuous] = np.digitize(
            self.data[self.continuous] + self.rng.normal(size=(self.n, 5)) / 2, [0.3, 1.3]
        )
        self.continuous = []
        self.options |= {"ordered": True, "link": self.pick("probit", "logit")}
        return lambda terms, times: f"{text}f ~ {terms}"

    def latent_product(self):
        f = self.noise()
        text = self.measure("f", f) + self.measure("g", self.signal + 0.4 * f + 0.3 * f * self.data.x + self.noise())
        return lambda terms, times: f"{text}g ~ {terms} + f + f:x"

    def growth(self):
        factors, waves = self.pick("is", "isq"), np.arange(5) - 2
        curves = np.array([self.signal + self.noise(), 0.3 + 0.3 * self.signal + self.noise(0.4), self.noise(0.15)])
        self.continuous, self.times = [f"t{k}" for k in range(5)], waves
        self.data[self.continuous] = np.transpose(
            [time ** np.arange(len(factors)) @ curves[: len(factors)] + self.noise(0.6) for time in waves]
        )
        self.data["distal"] = 0.5 * curves[0] + curves[1] + self.noise()
        self.options["kind"], sides = "growth", " + ".join(factors)
        distal = f"\ndistal ~ {sides} + NA*1" * self.chance()

        def write(terms, times):
            loadings = (" + ".join(f"{time**power}*t{k}" for k, time in enumerate(times)) for power in range(3))
            text = "".join(f"{factor} =~ {own}\n" for factor, own in zip(factors, loadings, strict=False))
            covariances = "".join(f"\n{a} ~~ {b}" for a in factors for b in factors if a < b)
            return f"{text}{sides} ~ {terms}{covariances}{distal}"

        return write

    def two_levels(self):
        w, intercept, slope = self.rng.normal(size=(3, self.cluster.max() + 1))[:, self.cluster]
        random = self.pick(True, True, False)
        y = self.signal + 0.4 * w + 0.7 * intercept + random * (0.2 * w + 0.4 * slope) * self.data.x + self.noise()
        self.data["y"], self.data["w"] = y, w
        self.continuous, self.options["cluster"] = ["y"], "school"
        between = "y + s ~ w\ny ~~ s" if random else "y ~ w"
        within = 'y ~ rv("s")*' if random else "y ~ "
        return lambda terms, times: f"level: 1\n{within}{terms}\nlevel: 2\n{between}"

    def analysis(self, terms=None, times=None, **columns):
        text = self.write(" + ".join(terms or self.terms), self.times if times is None else times)
        return Analysis(text, self.data.assign(**columns), self.options)

    def shift(self):
        """Only intercepts, and the terms below a product or a random slope, are taken at the new origin."""
        origin = self.pick(37, 200, 2010)
        if self.kind == "growth" and self.pick(True, False):
            highest = "q" if "q =~" in self.analysis().text else "s"
            lower = set("isq"[: "isq".index(highest)])

            def moved(row):
                outgoing = row.lhs == "distal" and row.op == "~" and row.rhs != "i"
                return row.op == "=~" or row.lhs in lower or (row.op == "~~" and row.rhs in lower) or outgoing

            return Twins(self.analysis(), self.analysis(times=self.times + origin), moved)
        lower = {"x:z": {"z"}, "x:x": {"x"}, None: set()}[self.product]
        lower |= {"f"} if self.kind == "latent product" else set()
        random = "rv(" in self.analysis().text

        def moved(row):
            intercept = random and row.level == 2 and "y" in (row.lhs, row.rhs)
            below = (row.op == "~" and row.rhs in lower) or (random and row.lhs == "s" and row.op == "~1")
            return row.op == "~1" or (row.op == "|" and row.rhs[0] == "t") or below or intercept

        outcomes = {name: self.data[name] + 500 for name in self.continuous if self.kind != "latent product"}
        return Twins(self.analysis(), self.analysis(x=self.data.x + origin, **outcomes), moved)

    def rescale(self):
        """Standardized values all stay. Indicators that are held equal, or average to 1, change together."""
        together = self.kind == "growth" or self.options.get("identification") == "effects"
        factors = 10.0 ** self.rng.uniform(-3, 3, 1 if together else len(self.continuous))
        columns = dict(self.data[self.continuous].mul(np.broadcast_to(factors, len(self.continuous))))
        times = None if self.times is None else self.times * self.pick(0.01, 12, 365)
        second = self.analysis(times=times, x=self.data.x * self.pick(1e-3, 1e4), **columns)
        return Twins(self.analysis(), second, lambda row: False, standardized=True)

    def column(self):
        """The product as a column of the data, far from the origin, where it is nearly collinear with its parts."""
        self.data["x"] += self.pick(37, 2010)
        both = self.data.x * self.data[self.product[-1]]
        second = replace(self.analysis(["x", "z", "both"]), data=self.data.assign(both=both))
        return Twins(self.analysis(), second, lambda row: False, renamed={"both": self.product})
