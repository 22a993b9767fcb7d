"""Hypothesis strategies: valid, identified models of every kind, and damaged versions of them."""

from typing import NamedTuple

from hypothesis import strategies as st

FEATURES = ("groups", "levels", "products", "families", "constraints", "priors", "odd names")
ODD_NAMES = ("`my item {}`", "é{}", "score.{}", "`{}nd`", "`a:b{}`", "`real*/{}`", "`tick``{}`")


class RandomModel(NamedTuple):
    """`unambiguous_spec(text, checked(**options), None)` accepts it. With data, add `group=` or `cluster=`."""

    text: str
    options: dict


@st.composite
def models(draw, features=FEATURES):
    """Factors with three indicators or more and a recursive structure, with any of `features`."""
    chosen = {feature for feature in features if draw(st.booleans())}
    writer = _Writer(draw, chosen)
    writer.measure()
    writer.regress()
    writer.decorate()
    writer.add_between_level()
    return RandomModel(writer.text(), writer.options)


class _Writer:
    def __init__(self, draw, features):
        self.draw, self.features = draw, features
        self.lines, self.between, self.tail, self.labels = [], [], [], []
        self.factors, self.outcomes, self.slopes = {}, [], []
        self.options = {"identification": self.pick("marker", "standardized", "effects")}

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def sometimes(self, feature=None):
        return (feature is None or feature in self.features) and self.pick(False, False, True)

    def modifier(self):
        if self.sometimes("priors"):
            return self.pick('prior("normal(0.5, 1)")*', 'prior("student_t(5, 0, 2)")*', "lower(-5)*", "start(0.7)*")
        if self.sometimes():
            self.labels.append(f"b{len(self.labels) + 1}")
            return f"{self.labels[-1]}*"
        return ""

    def item(self):
        pattern = self.pick(*ODD_NAMES) if self.sometimes("odd names") else "y{}"
        self.outcomes.append(pattern.format(len(self.outcomes) + 1))
        return self.outcomes[-1]

    def measure(self):
        for number in range(1, self.pick(1, 2, 3) + 1):
            first, *others = self.factors[f"f{number}"] = [self.item() for _ in range(self.pick(3, 4))]
            self.lines.append(f"f{number} =~ {first} + " + " + ".join(self.modifier() + item for item in others))

    def regress(self):
        earlier = ["x1", "x2"]
        for outcome in [*self.factors, *([self.item()] if self.sometimes() else [])]:
            if outcome not in self.factors or self.pick(False, True):
                # All that came before predict, so that no default covariance is one too many.
                predictors = earlier[self.pick(0, 1) :]
                terms = [self.coefficient() + predictor for predictor in predictors]
                if self.sometimes("products"):
                    terms.append(f"{self.pick(*predictors)}:{self.pick(*predictors)}")
                self.lines.append(f"{outcome} ~ {' + '.join(terms)}")
            earlier.append(outcome)

    def coefficient(self):
        if not self.slopes and self.sometimes("levels"):
            self.slopes.append("s")
            return 'rv("s")*'
        return self.modifier()

    def decorate(self):
        for items in self.factors.values():
            if len(items) == 4 and self.sometimes():
                self.lines.append(f"{items[1]} ~~ {items[2]}")
            elif self.sometimes("families") and self.options["identification"] != "effects":
                self.options["link"] = self.pick("probit", "logit")
                self.lines += [f"{item} | {self.pick('t1', 't1 + t2')}" for item in items[self.pick(0, 1) :]]
            elif self.sometimes("families") and "`" not in items[-1]:
                family = self.pick("poisson", "negative_binomial", "student_t")
                self.options.setdefault("families", {})[items[-1]] = family
        if len(self.labels) > 1:
            self.tail.append(self.pick("d := b1*b2", "d := (b1 - b2)/2", "d := e^2; e := exp(-b1) + abs(b2)"))
            if "constraints" in self.features:
                self.tail.append(self.pick("b1 == b2", "b1 + b2 == 1.5", "b1 == 2*b2", "b1 > -4"))

    def add_between_level(self):
        if "levels" in self.features:
            items = self.factors["f1"]
            self.between = self.pick([f"fb =~ {' + '.join(items)}"], [f"{item} ~~ {item}" for item in items])
            if self.sometimes():
                self.between = [*self.between, f"{self.pick(items[0], *self.slopes)} ~ w1"]

    def text(self):
        lines = ["level: within", *self.lines, "level: between", *self.between] if self.between else self.lines
        if "groups" in self.features:
            lines = ["group: A", *lines, "group: B", *lines]
            self.options["group_equal"] = self.pick((), ("loadings",), ("loadings", "regressions", "thresholds"))
        return self.pick("\n", "\r\n", "  # a remark\n\n").join(lines + self.tail)


DEBRIS = (
    *"+-*/^:;,()[]|~=<>#!?`\"'\n\r\t \0\\%é“",
    *("=~", "~~", ":=", "==", "<~", "~*~", "NA", "0", "1", "-1", "1e999", "1e300", "1e-320", "t0", "t3", "df", "shape"),
    *("f1", "f2", "fb", "y1", "y2", "x1", "b1", "s", "d", "level:", "level: 2\n", "group: 2\n", "\ngroup: C\n"),
    *("c(", "c(1, NA)*", "c(a, b)*", "0*", "1*", "NA*", "-1*", "b1*", "start(0)*", "upper(0)*", "efa(", "sqrt("),
    *('rv("s")*', 'rv("f1")*', 'equal("f1=~y2")*', 'prior("lkj(2)")*', 'prior("gamma(1,1)[sd]")*', 'label("")*'),
    *("\nf1 ~ f2\n", "\nf1 =~ 0\n", "\ny1 ~~ 0*y1\n", "\ny1 | t2\n", "\nb1 == 0\n", "\nx1 ~ y1\n", "\nf1 ~~ x1\n"),
)


@st.composite
def damaged_models(draw):
    """A valid model after a few random cuts, insertions and repeats. It may or may not still be valid."""
    text, options = draw(models())
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.sampled_from((0, 0, 1, 2, 5, 30)))
        insert = draw(st.sampled_from(("", text[start:end] * 2)) | st.sampled_from(DEBRIS) | st.text(max_size=2))
        text = text[:start] + insert + text[end:]
    return RandomModel(text, options)
