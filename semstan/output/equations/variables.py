"""Each variable's equation and distribution, with like items under one index, and the residuals' covariances."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.ir.equations import Term, causal_order
from semstan.ir.families import WithZeros
from semstan.ir.grouping import grouped
from semstan.ir.table import Node
from semstan.output.equations import tex
from semstan.output.equations.answers import adjacent_odds, censoring, cut_response
from semstan.output.equations.symbols import Symbols
from semstan.output.equations.tex import Line, Symbol
from semstan.output.equations.varying import correlation, own_value, varying_lines

# Stan's names, where they are not the family's own. That of an ordinal or censored family is its residual's.
DISTRIBUTIONS = {"probit": "normal", "censored": "normal", "logit": "logistic", "negative_binomial": "neg_binomial_2"}
MEASUREMENT, STRUCTURE, HIDDEN = "measurement model", "structural model", "covariates and auxiliary variables"
PARTS = MEASUREMENT, STRUCTURE, HIDDEN
MOST_NAMED = 4  # items in a note


class Variables:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols, self.spec, self.system, self.cells = symbols, symbols.spec, symbols.system, symbols.cells
        self.random = {part for row in self.spec.rows if row.random for part in self.spec.random_nodes(row)}

    def sections(self) -> Iterator[tuple[str, list[Line]]]:
        """Level by level. Causes come first, except those that have nothing but a distribution."""
        order = [node for loop in causal_order(self.system) for node in loop if node != self.spec.membership]
        yield "Latent classes", list(self._membership())
        written = {node: place for place, node in enumerate(self.system)}
        parts = grouped(((node.level, self._part(node)), node) for node in sorted(order, key=self._is_exogenous))
        for level in self.spec.level_numbers:
            name = self.spec.level_name(level)
            named = f" ({name})" if name.isascii() and name.isalnum() else ""  # a heading has no escapes
            opening = f"Level {level}{named}: " if self.spec.multilevel else ""
            for part in PARTS:
                nodes = parts.get((level, part), [])
                nodes = sorted(nodes, key=written.__getitem__) if part == MEASUREMENT else nodes
                lines = [*self._looped(nodes), *self._categories(nodes)]
                for block in self.cells.parameters.blocks:
                    if block.nodes[0].level == level and self._last_part(block) == part:
                        lines += self._block(block)
                yield opening + part if opening else part.capitalize(), lines
        yield "Moderation", list(varying_lines(self.symbols))

    def _membership(self) -> Iterator[Line]:
        """The multinomial logit, and the sum over classes that it weights."""
        if (node := self.spec.membership) is None:
            return
        symbols, equation, g = self.symbols, self.system[node], self.symbols.group
        own = tex.word(node.name).at(*symbols.unit(node))
        terms = [symbols.value(equation.intercept), *map(self._term, equation.terms)]
        yield from tex.summed(rf"\log \frac{{P({own} = {g})}}{{P({own} = 1)}}", terms)
        data = tex.text("row" if node.is_row_level else "cluster")
        note = tex.text("over the classes of its group") if symbols.full.user_groups else ""
        yield Line(f"p({data})", rf"= \sum_{{{g}}} P({own} = {g})\, p({data} \mid {own} = {g})", note)

    def _part(self, node: Node) -> str:
        if logits := self.system[node].logits:
            return min(self._own_part(node), *(self._own_part(one.node) for one in logits), key=PARTS.index)
        return self._own_part(node)

    def _own_part(self, node: Node) -> str:
        equation = self.system[node]
        indices = equation.intercept, equation.variance, *(term.row for term in equation.terms), *equation.thresholds
        rows = [self.spec.rows[index] for index in indices if index is not None]
        if rows and all(row.hidden for row in rows):
            return HIDDEN
        is_item = any(row.op == "=~" for row in rows) or self.symbols.notation.battery_of(node.name)
        return MEASUREMENT if is_item and not self.spec.is_latent(node) else STRUCTURE

    def _last_part(self, block: CovarianceBlock) -> str:
        return max(map(self._part, block.nodes), key=PARTS.index)

    def _looped(self, nodes: Sequence[Node]) -> Iterator[Line]:
        """Neighbours in an array share their lines if these differ only in the index."""
        symbols = self.symbols
        batteries = grouped((symbols.notation.battery_of(node.name) or node, node) for node in nodes)
        for battery, members in batteries.items():
            if isinstance(battery, Node):
                yield from self._lines(battery, self._role(battery))
                continue
            numbered = sorted((battery.items.index(node.name) + 1, node) for node in members)
            patterns = ((n - place, self._pattern(n, node), n, node) for place, (n, node) in enumerate(numbered))
            for (_, lines), run in groupby(patterns, lambda one: one[:2]):
                numbers, items = zip(*(one[2:] for one in run), strict=True)
                names = _listed([tex.text(item.name) for item in items])
                is_plain = all(item.name == f"{battery.name.text}{n}" for n, item in zip(numbers, items, strict=True))
                if len(items) == 1:
                    yield from self._lines(items[0], "" if is_plain else names)
                elif lines:
                    span = f"{numbers[0]}, {r'\dots, ' if len(items) > 2 else ''}{numbers[-1]}"
                    yield lines[0]._replace(note=f"{symbols.item} = {span}" + ("" if is_plain else rf"\ \ ({names})"))
                    yield from lines[1:]

    def _pattern(self, number: int, node: Node) -> list[Line]:
        self.symbols.looped = str(number)
        lines = list(self._lines(node, ""))
        self.symbols.looped = None
        return lines

    def _role(self, node: Node) -> str:
        if self.spec.is_cluster_part(node):
            return tex.text("random intercept")
        if any(node in equation.log_variance_parts for equation in self.system.values()):
            return tex.text("log variance")
        return tex.text("random coefficient") if node in self.random else ""

    def _lines(self, node: Node, note: str) -> Iterator[Line]:
        symbols, equation, family = self.symbols, self.system[node], self.spec.family_at(node)
        own, name = symbols.variable(node), DISTRIBUTIONS.get(family.name, family.name)
        terms = [symbols.value(equation.intercept)] if equation.intercept is not None else []
        terms += [str(symbols.variable(part)) for part in self._added(node)]
        terms += map(self._term, equation.terms)
        extra = [] if equation.extra is None else [symbols.value(equation.extra)]
        if node.name in self.spec.owners and node == self.spec.node(node.name):
            yield from tex.summed(str(own), terms, note)
        elif equation.logits:
            yield from self._with_logits(node, terms, extra, note)
        elif not family.has_scale:
            mean = Symbol(r"\mu", (str(symbols.variable(node, alone=True)), *symbols.unit(node)))
            if family.ordinal:
                yield from tex.summed(str(mean), terms, note)
                yield from adjacent_odds(symbols, node, mean)
                return
            yield Line(str(own), rf"\sim {tex.applied(name, mean, *extra)}", note)
            yield from tex.summed(rf"\log {mean}" if family.counts else str(mean), terms)
        elif equation.variance is None:
            yield from tex.summed(str(self._response(node)), terms, note)
        else:
            is_direct = self._is_exogenous(node)
            if not is_direct:
                yield from tex.summed(str(self._response(node)), [*terms, str(self._residual(node))], note)
            if not self._is_joint(self.cells.block_of(node)):
                arguments = *extra, self._centre(node), own_value(symbols, equation.variance)
                yield Line(str(self._residual(node)), rf"\sim {tex.applied(name, *arguments)}", note * is_direct)
        if family.cumulative:
            yield cut_response(symbols, node, self._response(node))
        elif family.limits:
            yield censoring(symbols, node, self._response(node), family.limits)

    def _with_logits(self, node: Node, terms: list[str], extra: list[str], note: str) -> Iterator[Line]:
        symbols, equation, family = self.symbols, self.system[node], self.spec.family_at(node)
        own, logits = str(symbols.variable(node)), [str(symbols.variable(one.node)) for one in equation.logits]
        if not family.has_equation:
            yield Line(own, rf"\sim {tex.applied('categorical_logit', 0, *logits)}", note)
            return
        assert isinstance(family, WithZeros)
        mean = Symbol(r"\mu", (str(symbols.variable(node, alone=True)), *symbols.unit(node)))
        scale = [own_value(symbols, equation.variance)] if equation.variance is not None else []
        yield Line(own, rf"= 0 \text{{ with probability }} {tex.applied('inv_logit', *logits)}", note)
        main = tex.applied(DISTRIBUTIONS.get(family.main_name, family.main_name), mean, *scale, *extra)
        yield Line(own, rf"\sim {main} \text{{ otherwise}}")
        yield from tex.summed(rf"\log {mean}" if family.counts else str(mean), terms)

    def _term(self, term: Term) -> str:
        symbols = self.symbols
        factors = [(self._predictor(*one), len([*same])) for one, same in groupby(term.with_lags)]
        if term.smooth:
            weight, k = symbols.entry(term.smooth.weights[0]), symbols.category
            weights = Symbol(weight.base, (*weight.below[:-1], k), weight.above) if weight else ""
            knots = len(term.smooth.weights)
            return rf"{symbols.value(term.row)} \sum_{{{k}=1}}^{{{knots}}} {weights}\, H_{{{k}}}({factors[0][0]})"
        powers = [
            str(own) if power == 1 else f"({own})^{{{power}}}" if own.above else f"{own}^{{{power}}}"
            for own, power in factors
        ]
        if term.row is not None and self.spec.rows[term.row].moderation and self.spec.rows[term.row].value == 1:
            return tex.product(powers[::-1])  # data()
        return tex.product([powers[-1], *powers[:-1]] if term.row is None else [symbols.value(term.row), *powers])

    def _predictor(self, node: Node, lag: int) -> Symbol:
        """A normal outcome or latent response predicts by its own level's part, and any other as it is observed."""
        is_latent = self.spec.family_at(node).latent_response
        own = self._response(node, lag) if is_latent else self.symbols.variable(node, lag=lag)
        above = [self.symbols.variable(part) for part in self._added(node)]
        if not above or not self.spec.family_at(node).normal_residual:
            return own
        return Symbol(f"({' - '.join(map(str, [own, *above]))})")

    def _added(self, node: Node) -> tuple[Node, ...]:
        """An outcome is written whole at the level where it is observed, with all its higher parts."""
        return () if self.spec.is_cluster_part(node) else self.spec.parts_above(node)

    def _response(self, node: Node, lag: int = 0) -> Symbol:
        own = self.symbols.variable(node, lag=lag)
        family = self.spec.family_at(node)
        return Symbol(own.base, own.below, "*") if family.cumulative or family.limits else own

    def _is_exogenous(self, node: Node) -> bool:
        equation = self.system[node]
        return not equation.terms and not self._added(node) and equation.variance is not None

    def _residual(self, node: Node) -> Symbol:
        """What has a distribution of its own: a residual, or a variable without predictors."""
        if self._is_exogenous(node):
            return self._response(node)
        letter = r"\zeta" if self.spec.is_unobserved(node) else r"\varepsilon"
        return Symbol(letter, (str(self.symbols.variable(node, alone=True)), *self.symbols.unit(node)))

    def _centre(self, node: Node) -> str:
        return self.symbols.value(self.system[node].intercept) if self._is_exogenous(node) else "0"

    def _categories(self, nodes: Sequence[Node]) -> Iterator[Line]:
        """Incomplete categorical covariates, whose logits are among the nodes."""
        for one in self.spec.categorical:
            if (logits := self.spec.logits(one))[0] in nodes:
                own = tex.word(one.name).at(*self.symbols.unit(logits[0]))
                yield Line(
                    str(own), rf"\sim {tex.applied('categorical_logit', 0, *map(self.symbols.variable, logits))}"
                )

    def _is_joint(self, block: CovarianceBlock | None) -> bool:
        """Whether a block is written as one multivariate normal. A larger matrix would not fit, nor would a loop."""
        if block and (self._varies(block) or self._is_scaled(block)):
            return False
        if block is None or self.symbols.covariances(block) or self.cells.adjusted(block):
            return block is not None
        return len(block.nodes) == 2 and not any(self.symbols.notation.battery_of(node.name) for node in block.nodes)

    def _varies(self, block: CovarianceBlock) -> bool:
        return not self.spec.varying.keys().isdisjoint(block.pairs.values())

    def _is_scaled(self, block: CovarianceBlock) -> bool:
        return any(self.system[node].log_variance_parts for node in block.nodes)

    def _block(self, block: CovarianceBlock) -> Iterator[Line]:
        symbols, nodes = self.symbols, block.nodes
        if self._varies(block):
            for pair, index in block.pairs.items():
                moderated, row = self.spec.varying.get(index), self.spec.rows[index]
                value = own_value(symbols, index) if moderated else correlation(symbols, index, row)
                yield Line(tex.applied("Cor", *map(self._residual, pair)), f"= {value}")
        elif self._is_scaled(block) and not self.cells.matrix_of(block):
            for pair, index in block.pairs.items():
                value = symbols.value(index)
                sds = [symbols.value(self.system[one].variance) for one in pair if not self.system[one].log_variance]
                is_covariance = index in block.direct or not self.spec.rows[index].free
                value = f"{value} / ({tex.product(sds)})" if is_covariance and sds else value
                yield Line(tex.applied("Cor", *map(self._residual, pair)), f"= {value}")
        elif self._is_joint(block):
            if whole := symbols.covariances(block):
                spread = str(symbols.reference(whole))
            else:
                rows = ([self.system[a].residual_row(b) for b in nodes] for a in nodes)
                spread = tex.matrix(["0" if i is None else symbols.on_table_scale(i) for i in row] for row in rows)
            vector, means = (tex.matrix([part(node)] for node in nodes) for part in (self._residual, self._centre))
            yield Line(vector, rf"\sim {tex.text('multi_normal')}\left({means},\, {spread}\right)")
        elif self.cells.matrix_of(block):
            listed = _listed([str(self._residual(node)) for node in nodes], every=len(nodes) <= 2 * MOST_NAMED)
            yield Line(tex.applied("Cor", listed), f"= {symbols.correlations(block)}")
        else:
            for pair, index in block.pairs.items():
                is_covariance = index in block.direct or not self.spec.rows[index].free
                left = tex.applied("Cov" if is_covariance else "Cor", *map(self._residual, pair))
                yield Line(left, f"= {symbols.value(index)}")


def _listed(items: Sequence[str], every: bool = False) -> str:
    return ", ".join(items if every or len(items) <= MOST_NAMED else [*items[:2], r"\dots", items[-1]])
