"""A model in the making: its random choices, variables and lines, and the features that it has so far."""

import re
from dataclasses import dataclass, field

import numpy as np

KEYWORDS = "real vector matrix int data model target for in if lower upper array print functions offset sum pi e exp"
PROGRAM_NAMES = (
    "N J G K L M U n i j k p q g z y w mu Sigma lambda beta nu alpha psi sigma tau Omega weight values cluster nodes "
    "count mean cov rows size root information residuals f_z f1_z y1_missing y1_star mean_x1 lambda_free psi_raw white "
    "stacked padded df shape t1"
)
IDENTIFIERS = (*KEYWORDS.split(), *PROGRAM_NAMES.split())
ODD_NAMES = ("my item", "é", "x.1", "x_1", "2nd", "a:b", "real*/", "tick`s", "体重", "f__", "{{ y }}", "NA")
# The share of the models that may have each kind of feature.
TOPICS = {
    "levels": 0.38,
    "groups": 0.3,
    "families": 0.45,
    "products": 0.3,
    "zero variances": 0.35,
    "missing values": 0.45,
    "constraints": 0.4,
    "awkward names": 0.35,
}
ORDINAL, COUNTS = ("probit", "logit"), ("poisson", "negative_binomial")
COVARIATES = ("number", "binary", "text", "skewed")
CLUSTER_SIZES = (2, 3, 1, 2, 4, 2, 3, 2, 1, 3, 2, 2, 3, 2)  # in each group


@dataclass(eq=False)
class Variable:
    """`kind` is "latent", "normal", a family or one of `COVARIATES`. `values` are continuous, whatever the kind."""

    name: str
    kind: str
    values: np.ndarray
    between: bool = False
    items: list = field(default_factory=list)
    parents: list = field(default_factory=list)
    predicts: bool = False
    exact: bool = False  # has no residual, in some group at least
    split: bool = False  # of a covariate: named at both levels
    categories: int = 0

    def __str__(self):
        plain = re.fullmatch(r"[^\W\d][\w.]*", self.name) and self.name != "NA"
        return self.name if plain else f"`{self.name.replace('`', '``')}`"

    @property
    def is_outcome(self):
        return self.kind not in ("latent", *COVARIATES)

    def ancestors(self):
        found = list(self.parents)
        for one in found:
            found += [parent for parent in one.parents if parent not in found]
        return found


class Draft:
    """Without `with_data`, the text must say all that would be read from the data."""

    def __init__(self, seed, with_data):
        self.rng, self.with_data, self.features = np.random.default_rng(seed), with_data, set()
        self.topics = {topic for topic, share in TOPICS.items() if self.chance(share)}
        if self.wants("levels", 0.5):
            self.topics.discard("families")  # with which two levels have only one plan
        self.n_groups = self.pick(2, 2, 3) if self.wants("groups") else 1
        self.group_blocks = self.n_groups > 1 and (not with_data or self.has("group blocks", 0.25))
        sizes = CLUSTER_SIZES * self.n_groups
        self.cluster = self.rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
        self.group = self.cluster // len(CLUSTER_SIZES)
        self.lines, self.between, self.tail = [], [], []
        self.variables, self.names, self.labels, self.slopes = [], set(), [], []
        self.first_group_only, self.unlabelled = [], set()  # indicators; classes with a free row that has no label
        self.link = self.pick("probit", "probit", "logit")
        self.options = {
            "identification": self.pick("marker", "marker", "standardized", "effects"),
            "link": self.link,
            "form": self.pick("marginal", "marginal", "marginal", "conditional"),
        }

    @property
    def identification(self):
        return self.options["identification"]

    @property
    def has_vectors(self):
        """Whether a modifier may have an entry for each group."""
        return self.n_groups > 1 and not self.group_blocks

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share):
        return self.rng.random() < share

    def wants(self, topic, share=1.0):
        return topic in self.topics and self.chance(share)

    def has(self, feature, share=1.0):
        """Whether to add a feature, which is then recorded."""
        if found := self.chance(share):
            self.features.add(feature)
        return found

    def name(self, stem, awkward=IDENTIFIERS + ODD_NAMES):
        name = self.pick(*awkward)
        if name in self.names or not (self.wants("awkward names", 0.7) and self.has("awkward names")):
            name = next(f"{stem}{k}" for k in range(1, 99) if f"{stem}{k}" not in self.names)
        self.names.add(name)
        return name

    def label(self, stem="b"):
        """A new label, and the modifier that gives it."""
        name = self.name(stem, IDENTIFIERS)
        return name, f"{name}*" if self.with_data and self.chance(0.5) else f'label("{name}")*'

    def in_first_group(self, value):
        """The modifier that fixes a value there; in all groups, if each has its block."""
        return f"c({value}{', NA' * (self.n_groups - 1)})*" if self.has_vectors else f"{value}*"

    def noise(self, between=False):
        values = self.rng.normal(size=len(self.cluster))
        return values[self.cluster] if between else values

    def add(self, stem, kind, values, between=False):
        self.variables.append(Variable(self.name(stem), kind, values, between))
        return self.variables[-1]

    def write(self, line, between=False):
        (self.between if between else self.lines).append(line)

    def covariate(self, between=False, kind=None):
        kind = kind or self.pick(*["number"] * 5, "binary", "binary", "text", "text", "number" if between else "skewed")
        return self.add("w" if between else "x", kind, self.noise(between), between)

    def family(self):
        plain = not self.wants("families", 0.75)
        return "normal" if plain else self.pick(self.link, self.link, self.link, *COUNTS, "student_t")

    def outcome(self, family, signal, between=False):
        variable = self.add("v" if between else "y", family, 0.8 * signal + 0.6 * self.noise(between), between)
        variable.categories = self.pick(2, 3, 3, 4) if family in ORDINAL else 0
        self.features.add(family)
        return variable

    def factor(self, signal, between=False, count=None):
        factor = self.add("u" if between else "f", "latent", 0.7 * signal + 0.7 * self.noise(between), between)
        count = count or self.pick(3, 3, 4)
        if count == 1:
            families = ["normal"]
        elif self.wants("families", 0.55):
            families = [self.link] * count
        else:
            families = [self.family() if self.chance(0.5) else "normal" for _ in range(count)]
        factor.items = [self.outcome(family, factor.values, between) for family in families]
        self.measure(factor, factor.items)
        return factor

    def measure(self, factor, items):
        first, *others = items
        terms = [str(first), *(self.modifier(item, factor.between, "loadings") + str(item) for item in others)]
        self.write(f"{factor} =~ {' + '.join(terms)}", factor.between)
        for item in items:
            item.parents.append(factor)

    def modifier(self, variable, between, kind):
        """For the coefficient of a predictor ("regressions") or of an indicator ("loadings")."""
        loading = kind == "loadings"
        if variable.kind == "text" or (loading and self.identification == "effects"):
            return ""
        share = 0.04 if loading else 0.6 if variable.kind == "latent" else 0.3
        most = 1 if "families" in self.topics else 2  # random coefficients; more would slow the integrals
        if self.wants("levels", share) and not between and len(self.slopes) < most:
            self.features.add("random loading" if loading else "random slope")
            self.slopes.append(self.add("s", "latent", self.noise(True), between=True))
            self.slopes[-1].items = [variable]
            return f'rv("{self.slopes[-1].name}")*'
        if self.wants("constraints", 0.55):
            name, modifier = self.label()
            self.labels.append(name)
            return modifier
        if self.wants("constraints", 0.3) and self.has("prior or bound"):
            return self.pick('prior("normal(0.5, 1)")*', 'prior("student_t(5, 0, 2)")*', "lower(-5)*", "upper(6)*")
        if not loading and self.has("fixed coefficient", 0.06):
            return self.in_first_group(0.5)
        self.unlabelled.add(kind)
        return self.pick(*[""] * 9, "start(0.7)*")

    def regress(self, outcome, predictors, plain=()):
        """The `plain` predictors get no modifier, and stay out of products."""
        terms = [self.modifier(one, outcome.between, "regressions") + str(one) for one in predictors]
        numeric = [one for one in predictors if one.kind in ("latent", "number", "normal", "student_t")]
        products = set()
        while numeric and self.wants("products", 0.25 if products else 0.85):
            first = self.pick(*numeric)
            factors = [first, self.pick(first, *[one for one in predictors if one is not first] * 3)]
            if self.has("product of three", 0.08):
                factors.append(self.pick(*numeric))
            self.features.add("latent product" if any(one.kind == "latent" for one in factors) else "observed product")
            products.add(":".join(sorted(map(str, factors))))
        for one in (*predictors, *plain):
            one.predicts = True
        outcome.parents += [*predictors, *plain]
        self.write(f"{outcome} ~ {' + '.join([*terms, *map(str, plain), *sorted(products)])}", outcome.between)
