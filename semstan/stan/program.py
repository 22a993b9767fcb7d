"""A whole Stan program and its data: parameters, priors and one plan's likelihood, repeated over groups."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

from semstan.analysis.priors.typical import Typical
from semstan.data.dataset import Dataset
from semstan.stan.declarations import Declaration, Stacker
from semstan.stan.definitions import Definitions
from semstan.stan.layout import tidy
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.names import GLUE, comment
from semstan.stan.part import Line, Part, needed, render, text
from semstan.stan.preconditioning import Preconditioning
from semstan.stan.prior_statements import PriorStatements
from semstan.stan.rows import rows_by_group
from semstan.stan.unknowns import Unknowns


class Program:
    def __init__(self, likelihood: Likelihood, scaled: frozenset[int], header: Sequence[str]) -> None:
        self.likelihood, self.plan, cells = likelihood, likelihood.plan, likelihood.cells
        self.cells, self.parameters = cells, cells.parameters
        self.unknowns = Unknowns(cells, with_likelihood=bool(likelihood.code))
        self._priors = PriorStatements(self.unknowns, scaled)
        self.stacker = Stacker(cells.names, likelihood.declarations, cells.grouped)
        self._transformed, self._model = self._likelihood()
        self._definitions = Definitions(cells)
        opening = [*map(comment, [*header, *self._definitions.remarks]), "", comment(self.plan.description)]
        code = self._written(Part(parameters=self.unknowns.part.parameters), opening)
        cells.names.settle(code)
        self.code = tidy(self.resolve(code))

    @cached_property
    def preconditioning(self) -> Preconditioning:
        return Preconditioning(self.unknowns)

    @cached_property
    def preconditioned_code(self) -> str:
        """The same density, in the coordinates of `preconditioning`."""
        return self.resolve(self._written(self.preconditioning.part(), [])).replace(GLUE, " ")

    def data(self, dataset: Dataset | None, typical: Typical, adaptation: Any = None, nodes: int = 0) -> dict[str, Any]:
        values: dict[str, Any] = {"G": self.parameters.spec.n_groups} if self.cells.grouped else {}
        if dataset is not None and self.likelihood.declarations:
            groups = [
                self.likelihood.data(rows, adaptation, nodes) for rows in rows_by_group(self.parameters.spec, dataset)
            ]
            values |= self.stacker.values(self.likelihood.declarations, groups)
        declared = {declaration.name for declaration in self.unknowns.part.data}
        own = self.unknowns.data(typical.scale) if declared else {}
        values |= self._priors.data | {name: value for name, value in own.items() if name in declared}
        return {self.resolve(name): value for name, value in values.items()}

    def resolve(self, name: str) -> str:
        return self.cells.names.resolve(name)

    def variable(self, name: str) -> str:
        """The identifier under which a plan's per-unit variable is returned."""
        return self.resolve(self.stacker.name(Declaration("", name)))

    def _written(self, sampled: Part, header: Sequence[str]) -> str:
        """`sampled` declares the model's parameters."""
        likelihood, own, priors = self.likelihood, self.unknowns.part, self._priors.part
        groups = [Declaration("int<lower=1>", "G", "groups")] * self.cells.grouped
        scales = ["", "// Numbers that fit the priors and the sampler to the data's scale"] * bool(priors.data)
        blocks = {
            "data": text(
                [*groups, *self._stacked(likelihood.declarations), *scales, *priors.data, *own.data, *sampled.data]
            ),
            "parameters": text([*sampled.parameters, *self._stacked(likelihood.parameters)]),
            "transformed parameters": text([*sampled.transformed, *own.transformed, *self._transformed]),
            "model": text(["// Priors", *priors.model, *own.model, "", *self._model]),
            "generated quantities": text(self._definitions.declarations),
        }
        blocks = {"functions": _functions(text(blocks.values()))} | blocks
        return render("program", header=header, blocks=blocks.items())

    def _stacked(self, declarations: Iterable[Declaration]) -> list[Declaration]:
        return [stacked for declaration in declarations for stacked in self.stacker.declared(declaration)]

    def _likelihood(self) -> tuple[list[Line], list[Line]]:
        """The plan's share of the transformed parameters, which is the latents to keep, and of the model."""
        likelihood = self.likelihood
        body = text([*self._priors.checks(with_likelihood=bool(likelihood.code)), likelihood.code]).strip()
        kept = [declaration for declaration in likelihood.derived if declaration.name in likelihood.latents.values()]
        early = needed(likelihood.derived, " ".join(declaration.name for declaration in kept))
        if not self.cells.grouped:
            return [*early], [*needed([d for d in likelihood.derived if d not in early], body), body]
        stores = [f"{self.stacker.piece(declaration)} = {declaration.name};" for declaration in kept]
        transformed: list[Line] = [
            *self._stacked(replace(d, comment="") for d in kept),
            self._loop(likelihood.derived, text(stores)),
        ]
        later = [self.stacker.local(d)[0] if d in kept else d for d in likelihood.derived]
        return transformed * bool(kept), [self._loop(later, body)] * bool(body)

    def _loop(self, derived: Sequence[Declaration], body: str) -> str:
        declared = [*self.likelihood.declarations, *self.likelihood.parameters]
        own = [local for declaration in declared for local in self.stacker.local(declaration)]
        picked = [*self.cells.group_vectors(), *self.unknowns.orthogonal.in_group]
        return render("groups", locals=needed([*picked, *own, *derived], body), body=body)


@cache
def _function_sources() -> Mapping[str, str]:
    folder = files("semstan.templates") / "functions"
    return {file.name.removesuffix(".stan"): file.read_text(encoding="utf-8") for file in folder.iterdir()}


def _functions(code: str) -> str:
    """The helper functions that a program calls, each from its own file, after those that they call in turn."""
    sources, found = _function_sources(), dict[str, str]()

    def include(caller: str, own: str = "") -> None:
        for name in sorted(set(re.findall(r"(\w+)\(", re.sub("//.*", "", caller))) & set(sources) - {own}):
            include(sources[name], name)
            found.setdefault(name, sources[name])

    include(code)
    return text(found.values()).strip()
