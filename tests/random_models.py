"""Seeded random models that are valid and identified by construction, each with its options and small data.

The structural part is recursive, and no two variables have both a path and a covariance; a feedback loop has an
instrument for each side. A factor has three indicators of its own, or one without error.
"""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

KEYWORDS = "real vector matrix int data model target for in if lower upper array print functions offset sum pi e exp"
PROGRAM_NAMES = (
    "N J G K L n i j k p q g z y w mu Sigma lambda beta nu alpha psi sigma tau Omega weight values cluster nodes "
    "count mean cov rows size information residuals f_z y1_missing lambda_free psi_raw white stacked df shape t1"
)
ODD_NAMES = ("my item", "é", "x.1", "x_1", "2nd", "a:b", "real*/", "tick`s", "体重", "f__", "{{ y }}", "NA")
AWKWARD = (*KEYWORDS.split(), *PROGRAM_NAMES.split(), *ODD_NAMES)
SHARES = {
    "levels": 0.33,
    "groups": 0.3,
    "families": 0.42,
    "products": 0.3,
    "zero variances": 0.3,
    "missing values": 0.5,
    "constraints": 0.35,
    "awkward names": 0.35,
}
ORDINAL, COUNTS = ("probit", "logit"), ("poisson", "negative_binomial")
CLUSTER_SIZES = (2, 3, 1, 2, 4, 2, 3, 2, 1, 3, 2, 2, 3, 2)  # in each group


@dataclass(frozen=True)
class RandomModel:
    """`features` names what the model has, for counting them and for judging a refusal."""

    text: str
    options: dict
    data: pd.DataFrame
    features: frozenset


@dataclass(eq=False)
class Variable:
    """`kind` is "latent", a family, or for a covariate "number", "binary" or "text"."""

    name: str
    kind: str
    values: np.ndarray
    between: bool = False
    items: list = field(default_factory=list)
    parents: list = field(default_factory=list)
    predicts: bool = False
    exact: bool = False  # has no residual

    def __str__(self):
        plain = re.fullmatch(r"[^\W\d][\w.]*", self.name) and self.name != "NA"
        return self.name if plain else f"`{self.name.replace('`', '``')}`"


def random_model(seed):
    writer = _Writer(np.random.default_rng(seed))
    writer.structure()
    writer.measurement_details()
    if writer.wants("levels"):
        writer.between_level()
    writer.constrain()
    text, data = writer.text(), writer.data()
    return RandomModel(text, writer.options, data, frozenset(writer.features))


class _Writer:
    def __init__(self, rng):
        self.rng, self.features = rng, set()
        self.wanted = {topic for topic, share in SHARES.items() if self.chance(share)}
        self.n_groups = self.pick(2, 2, 3) if self.wants("groups") else 1
        self.cluster = rng.permutation(np.repeat(*np.array([*enumerate(CLUSTER_SIZES * self.n_groups)]).T))
        self.lines, self.between, self.tail, self.optional = [], [], [], []
        self.variables, self.names, self.labels, self.slopes, self.upper = [], set(), [], [], []
        self.identification = self.pick("marker", "marker", "standardized", "effects")
        self.link, form = self.pick("probit", "probit", "logit"), self.pick("marginal", "marginal", "conditional")
        self.options = {"identification": self.identification, "link": self.link, "form": form}
        self.features |= {self.identification, form}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share):
        return self.rng.random() < share

    def wants(self, topic, share=1.0):
        return topic in self.wanted and self.chance(share)

    def has(self, feature, share=1.0):
        """Whether to add a feature, which is then recorded."""
        if found := self.chance(share):
            self.features.add(feature)
        return found

    def name(self, stem, pool=AWKWARD):
        name = self.pick(*pool)
        if name in self.names or not (self.wants("awkward names", 0.7) and self.has("awkward names")):
            name = next(f"{stem}{k}" for k in range(1, 99) if f"{stem}{k}" not in self.names)
        self.names.add(name)
        return name

    def noise(self, between=False):
        values = self.rng.normal(size=len(self.cluster))
        return values[self.cluster] if between else values

    def add(self, stem, kind, values, between=False):
        self.variables.append(Variable(self.name(stem), kind, values, between))
        return self.variables[-1]

    def covariate(self, between=False, kind=None):
        kind = kind or self.pick("number", "number", "number", "binary", "binary", "text")
        return self.add("w" if between else "x", kind, self.noise(between), between)

    def family(self):
        plain = not self.wants("families", 0.75)
        return "normal" if plain else self.pick(self.link, self.link, self.link, *COUNTS, "student_t")

    def outcome(self, family, signal, between=False):
        variable = self.add("v" if between else "y", family, 0.8 * signal + 0.6 * self.noise(between), between)
        if family != "normal":
            self.features.add(family)
        return variable

    def factor(self, signal, between=False, count=None):
        factor = self.add("u" if between else "f", "latent", 0.7 * signal + 0.7 * self.noise(between), between)
        count = count or self.pick(3, 3, 4)
        if count == 1:
            families = ["normal"]
        elif self.wants("families", 0.5):
            families = [self.link] * count
        else:
            families = [self.family() if self.chance(0.5) else "normal" for _ in range(count)]
        factor.items = [self.outcome(family, factor.values, between) for family in families]
        self.measure(factor, factor.items, self.between if between else self.lines)
        return factor

    def measure(self, factor, items, lines):
        terms = [
            str(items[0]),
            *(self.coefficient(item, factor.between, loading=True) + str(item) for item in items[1:]),
        ]
        lines.append(f"{factor} =~ {' + '.join(terms)}")

    def coefficient(self, variable, between, loading=False):
        """A modifier for the slope of a predictor, or the loading of an indicator."""
        if variable.kind == "text" or (loading and self.identification == "effects"):
            return ""
        may_vary = self.wants("levels", 0.04 if loading else 0.3) and not between and len(self.slopes) < 2
        if may_vary and self.has("random loading" if loading else "random slope"):
            self.slopes.append(self.add("s", "latent", self.noise(True), between=True))
            self.slopes[-1].parents = [variable]
            return f'rv("{self.slopes[-1].name}")*'
        if self.wants("constraints", 0.5):
            self.labels.append(self.name("b", (*KEYWORDS.split(), *PROGRAM_NAMES.split())))
            return self.pick('label("{}")*', "{}*").format(self.labels[-1])
        if self.wants("constraints", 0.3) and self.has("priors and bounds"):
            return self.pick('prior("normal(0.5, 1)")*', 'prior("student_t(5, 0, 2)")*', "lower(-5)*", "upper(6)*")
        if not loading and self.has("fixed coefficient", 0.06):
            return f"c(0.5{', NA' * (self.n_groups - 1)})*" if self.n_groups > 1 else "0.5*"
        return ""

    def regress(self, outcome, predictors, plain=()):
        terms = [*(self.coefficient(one, outcome.between) + str(one) for one in predictors), *map(str, plain)]
        numeric = [one for one in predictors if one.kind in ("latent", "number", "normal", "student_t")]
        products = set()
        while numeric and self.wants("products", 0.2 if products else 0.8):
            factors = [self.pick(*numeric), self.pick(*predictors)]
            if factors[1].kind in (*ORDINAL, *COUNTS) and not self.has("product of a discrete outcome", 0.5):
                continue
            if self.chance(0.08):
                factors.append(self.pick(*numeric))
            self.features.add("latent product" if any(one.kind == "latent" for one in factors) else "observed product")
            products.add(":".join(sorted(map(str, factors))))
        for one in (*predictors, *plain):
            one.predicts = True
        outcome.parents += [*predictors, *plain]
        (self.between if outcome.between else self.lines).append(f"{outcome} ~ {' + '.join(terms + sorted(products))}")

    def structure(self):
        earlier = [self.covariate() for _ in range(self.pick(0, 1, 1, 2))]
        special = self.pick(self.growth, self.second_order, self.bifactor, self.twins, self.feedback, *[None] * 11)
        earlier += special() if special else []
        for _ in range(self.pick(0, 0, 1) if special else self.pick(1, 2, 2, 3)):
            kind = self.pick("factor", "factor", "outcome")
            predictors = [one for one in earlier if self.chance(0.65)]
            if kind == "outcome" and not predictors:
                predictors = earlier[-1:] or [self.covariate()]
            signal = sum(one.values for one in predictors) / max(len(predictors), 1)
            if kind == "outcome":
                variable = self.outcome(self.family(), signal)
            elif self.wants("zero variances", 0.3) and self.has("single indicator"):
                variable = self.factor(signal, count=1)
                variable.items[0].exact = True
            else:
                variable = self.factor(signal)
            if predictors:
                self.regress(variable, predictors)
            earlier.append(variable)

    def growth(self):
        self.features.add("growth")
        level, slope = (self.add("f", "latent", sd * self.noise()) for sd in (1, 0.4))
        waves = [self.outcome("normal", level.values + time * slope.values) for time in range(self.pick(3, 4))]
        self.lines += [
            f"{level} =~ {' + '.join(f'1*{wave}' for wave in waves)}",
            f"{slope} =~ {' + '.join(f'{time}*{wave}' for time, wave in enumerate(waves))}",
            f"{level} ~~ NA*{level}; {slope} ~~ NA*{slope}",
        ]
        if not self.wants("levels"):
            self.lines += [f"{level} + {slope} ~ NA*1", f"{' + '.join(map(str, waves))} ~ 0*1"]
        return [level, slope]

    def second_order(self):
        self.features.add("second order")
        general = self.add("f", "latent", self.noise())
        self.measure(general, [self.factor(general.values, count=3) for _ in range(3)], self.lines)
        return [general]

    def bifactor(self):
        self.features.add("bifactor")
        self.options["identification"] = self.identification = self.pick("marker", "standardized")
        general = self.add("f", "latent", self.noise())
        specific = self.factor(0.0, count=3)
        own = [self.outcome(specific.items[0].kind, general.values) for _ in range(3)]
        for item in specific.items:
            item.values = item.values + 0.7 * general.values
        self.measure(general, own + specific.items, self.lines)
        self.lines.append(f"{general} ~~ 0*{specific}")
        return [general]

    def twins(self):
        """Two outcomes behind latents that correlate perfectly."""
        self.features.add("singular covariance")
        family, shared = self.link if self.wants("families") else "normal", self.noise()
        first, second = (self.add("f", "latent", shared) for _ in range(2))
        one, other = (self.outcome(family, shared) for _ in range(2))
        label = self.name("a", ("a",))
        self.lines += [
            f'{first} =~ NA*{one} + label("{label}")*{one}; {second} =~ NA*{other} + label("{label}")*{other}',
            f"{first} ~~ 1*{first} + 1*{second}; {second} ~~ 1*{second}; {first} + {second} ~ 0*1",
        ]
        if family == "normal":
            self.lines.append(f"{one} ~~ NA*{one}; {other} ~~ NA*{other}")
        self.options["orthogonal"] = True
        return []

    def feedback(self):
        self.features.add("feedback loop")
        instruments = [self.covariate(kind="number") for _ in range(2)]
        first = self.outcome("normal", instruments[0].values)
        signal = instruments[1].values + 0.3 * first.values
        second = self.factor(signal) if self.chance(0.4) else self.outcome("normal", signal)
        self.regress(first, instruments[:1], plain=[second])
        self.regress(second, instruments[1:], plain=[first])
        if self.has("residual covariance", 0.5):
            self.lines.append(f"{first} ~~ {second}")
        return [first, second]

    def measurement_details(self):
        """At most one for each factor, which leaves it identified."""
        factors = [one for one in self.variables if len(one.items) > 2 and "bifactor" not in self.features]
        covariates = [one for one in self.variables if one.kind in ("number", "binary") and one.predicts]
        varying = [slope.parents[0] for slope in self.slopes]
        while factors:
            factor = factors.pop()
            last, fourth = factor.items[-1], len(factor.items) == 4
            partner = factor.items[1] if fourth else factors[-1].items[1] if factors else None
            steady = last.kind == "normal" and last not in varying
            if partner and {last.kind, partner.kind} <= {"normal", "probit"} and self.has("residual covariance", 0.25):
                self.lines.append(f"{last} ~~ {partner}")
            elif steady and self.wants("zero variances", 0.5) and self.has("zero residual variance"):
                last.exact = True
                some = self.n_groups > 1 and self.has("zero variance in one group", 0.4)
                self.lines.append(f"{last} ~~ " + (f"c(0{', NA' * (self.n_groups - 1)})" if some else "0") + f"*{last}")
            elif covariates and self.has("direct effect on an indicator", 0.15):
                self.lines.append(f"{last} ~ {self.pick(*covariates)}")
            elif fourth and factors and self.identification != "effects" and self.has("cross-loading", 0.3):
                self.lines.append(f"{factors[-1]} =~ {last}")
            elif fourth and self.n_groups > 1 and steady and self.has("group blocks", 0.5):
                self.optional.append(self.outcome("normal", factor.values))
                self.optional[-1].parents = [factor]
            elif self._may_lack_disturbance(factor) and self.has("zero disturbance"):
                factor.exact = True
                self.lines.append(f"{factor} ~~ 0*{factor}")

    def _may_lack_disturbance(self, factor):
        fed = any(parent.kind == "latent" and len(parent.items) > 2 for parent in factor.parents)
        plain = self.identification != "standardized" and "feedback loop" not in self.features
        return fed and plain and self.wants("zero variances")

    def between_level(self):
        self.features.add("levels")
        self.options["cluster"] = "school"
        within = [one for one in self.variables if not one.between]
        outcomes = [one for one in within if one.kind not in ("latent", "number", "binary", "text")]
        outcomes = [one for one in outcomes if one not in self.optional]
        random = list(self.slopes)
        if factors := [one for one in within if len(one.items) > 2 and self.chance(0.5)][:1]:
            random.append(self._between_factor(factors[0].items))
            outcomes = [one for one in outcomes if one not in factors[0].items]
        for outcome in [one for one in outcomes if self.chance(0.4)][-2:] or outcomes[-1 : None if not random else 0]:
            outcome.values = outcome.values + 0.5 * self.noise(True)
            self.between.append(f"{outcome} ~~ {outcome}")
            random.append(Variable(outcome.name, "normal", outcome.values, between=True))
        predictors = [self.covariate(between=True) for _ in range(self.pick(0, 1, 1))]
        if self.has("between-level factor", 0.2):
            predictors.append(self.factor(0.0, between=True, count=3))
        targets = [one for one in within if one.parents and one not in self.optional and not one.exact]
        if predictors and targets and self.wants("products") and "feedback loop" not in self.features:
            target = self.pick(*targets)
            self.lines.append(f"{target} ~ {target.parents[0]}:{predictors[-1]}")
            self.features.add("cross-level product")
            self.regress(random.pop(), predictors)
        numbers = [one for one in within if one.kind == "number" and one.predicts]
        if numbers and self.has("split covariate", 0.2):
            numbers[0].values = numbers[0].values + 0.6 * self.noise(True)
            predictors.append(numbers[0])
        for variable in random:
            if predictors and self.chance(0.7):
                self.regress(variable, predictors)
        if len(random) > 1 and self.chance(0.5):
            self.between.append(f"{random[0]} ~~ {random[1]}")
        if random and self.has("between-level outcome", 0.2):
            outcome = self.outcome(self.family(), self.noise(True), between=True)
            self.between.append(f"{outcome} ~ {random[-1]}")
        if not self.between:
            self.between.append(f"{random[0]} ~~ {random[0]}")

    def _between_factor(self, items):
        factor = self.add("u", "latent", self.noise(True), between=True)
        self.measure(factor, items, self.between)
        for item in items:
            item.values = item.values + 0.5 * factor.values + 0.2 * self.noise(True)
            if self.wants("zero variances", 0.8) and self.has("zero between-level variance"):
                self.between.append(f"{item} ~~ 0*{item}")
        return factor

    def constrain(self):
        if len(self.labels) > 1:
            a, b = self.rng.permutation(self.labels)[:2]
            feature, *texts = self.pick(
                ("tie", "{a} == {b}", "{a} == 0.7"),
                ("linear equality", "{a} + {b} == 1.5", "{a} == 2*{b}"),
                ("nonlinear equality", "{a} == {b}^2 + 0.2", "{a} == exp({b} - 1)"),
                ("inequality", "{a} > -4", "{a} > {b}", "{a} + {b} < 5", "{a} > {b}^2 - 3"),
            )
            self.features.add(feature)
            self.tail.append(self.pick(*texts).format(a=a, b=b))
        if self.labels and self.has("definition", 0.6):
            formula = self.pick("{a}*{b}", "({a} - {b})/2", "exp(-{a}) + abs({b})^2")
            self.tail.append(
                f"{self.name('d', ('d', 'total'))} := " + formula.format(a=self.labels[0], b=self.labels[-1])
            )

    def text(self):
        ordinal = [one for one in self.variables if one.kind in ORDINAL]
        self.categories = {one: self.pick(2, 3, 3, 4) for one in ordinal}
        self.options["families"] = {one.name: one.kind for one in self.variables if one.kind in (*COUNTS, "student_t")}
        self.options["ordered"] = [one.name for one in ordinal]

        def block(*more):
            within = [*self.lines, *more]
            return ["level: within", *within, "level: between", *self.between] if self.between else within

        lines = block()
        if self.n_groups > 1:
            self._share()
        if self.optional:
            first = block(*(f"{one.parents[0]} =~ {one}" for one in self.optional))
            later = [line for group in range(2, self.n_groups + 1) for line in (f"group: {group}", *lines)]
            lines = ["group: 1", *first, *later]
        return "\n".join(lines + self.tail)

    def _share(self):
        self.features.add("groups")
        self.options["group"] = "site"
        steps = ["loadings", "thresholds", "intercepts", "residuals"][: self.pick(0, 1, 2, 3, 4)]
        if "zero variance in one group" in self.features:
            steps = steps[:3]
        if "regressions" not in steps and self.chance(0.25):
            steps.append("regressions")
        if steps and self.has("group_similar", 0.2):
            self.options["group_similar"] = {steps.pop(): 0.1}
        if steps and self.has("group_equal"):
            self.options["group_equal"] = steps

    def data(self):
        group = self.cluster // len(CLUSTER_SIZES)
        frame = pd.DataFrame({"school": self.cluster, "site": np.array(["north", "south", "west"])[group]})
        observed = [one for one in self.variables if one.kind != "latent"]
        used = [one for one in observed if one.predicts or one.kind not in ("number", "binary", "text")]
        for variable in observed:
            frame[variable.name] = self._column(variable, group)
        for variable in used:
            if self.wants("missing values", 0.35) and self._may_be_missing(variable):
                draws = self.rng.random(len(frame))
                frame[variable.name] = frame[variable.name].mask(
                    (draws[self.cluster] if variable.between else draws) < 0.12
                )
        incomplete = [one for one in used if frame[one.name].isna().any()]
        for one in incomplete:
            role = {
                "number": "continuous covariate",
                "binary": "categorical covariate",
                "text": "categorical covariate",
            }
            self.features.add(f"incomplete {role.get(one.kind, 'outcome')}")
            if one.kind in ("logit", *COUNTS):
                self.features.add(f"incomplete logit or count {'predictor' if one.predicts else 'outcome'}")
        if incomplete and self.has("auxiliary", 0.2):
            self.options["auxiliary"] = [name := self.name("aux")]
            frame[name] = np.where(self.rng.random(len(frame)) < 0.05, np.nan, incomplete[0].values + self.noise())
        return frame

    def _may_be_missing(self, variable):
        return not (variable.predicts and variable.kind in ("logit", *COUNTS)) or self.chance(0.2)

    def _column(self, variable, group):
        """Categories are cut at each group's quantiles, so that every group has them all."""
        if variable.kind in COUNTS:
            counts = self.rng.poisson(np.exp(0.5 + 0.4 * variable.values.clip(-2, 2))).clip(0, 5)
            return counts[self.cluster] if variable.between else counts
        count = {"binary": 2, "text": 3}.get(variable.kind) or self.categories.get(variable)
        if not count:
            return variable.values + self.pick(0, 0, 1, -2)
        ranks = pd.Series(variable.values).groupby(group).rank(method="dense", pct=True).to_numpy()
        codes = np.ceil(count * ranks - 1e-9).astype(int) - 1
        return np.array(["a", "b", "c"], dtype=object)[codes] if variable.kind == "text" else codes
