"""A whole Stan program and its data: parameters, priors and a likelihood, which is repeated over any groups."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from semstan.analysis.scales import Typical
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import rows_by_group
from semstan.ir.moderation import at_centres
from semstan.planning.choice import PRIOR
from semstan.stan.code import Block, Code, lines, needed
from semstan.stan.drawn import drawn_latents, drawn_name, generated_latents
from semstan.stan.expressions import Name
from semstan.stan.functions import functions_called
from semstan.stan.groups import Stacking
from semstan.stan.layout import tidy
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.mixture.loops import ClassLoop, GroupsOfClasses
from semstan.stan.names import identifiers_for
from semstan.stan.parameters.formulas import definitions, tuned_row
from semstan.stan.parameters.parameterization import Parameterization
from semstan.stan.parameters.preconditioning import WHITE, Preconditioned, Preconditioning
from semstan.stan.parameters.priors import checks, priors
from semstan.stan.parameters.step import in_sequence
from semstan.stan.plain.cells import PlainCells
from semstan.stan.plain.generated import generated
from semstan.stan.plain.parameterization import PlainParameterization
from semstan.stan.plain.priors import PlainPriors
from semstan.stan.splines import knots
from semstan.stan.templates import render
from semstan.stan.types import Variable, typed_data


class Program:
    def __init__(self, writer: Likelihood, scaled: frozenset[int], header: Code, like_posterior: bool = False) -> None:
        self.likelihood, self.plan, cells = writer, writer.plan, writer.cells
        self.parameters, self.scaled, self.header = cells.parameters, scaled, header
        likelihood = Code((writer.code, *writer.derived))
        with_likelihood = bool(likelihood.block("model"))
        self.parameterization: Parameterization | PlainParameterization
        if isinstance(cells, PlainCells):
            self.parameterization = PlainParameterization(cells)
            self._priors, defined = in_sequence(PlainPriors(cells).steps()), generated(cells)
        else:
            self.parameterization = Parameterization(cells, with_likelihood or like_posterior)
            self._priors = in_sequence(priors(self.parameterization, scaled))
            defined = definitions(cells, partial(tuned_row, cells))
        self._parameters = Code((self._priors.code, self.parameterization.code, defined))

        # A textbook's Sigma can be positive definite though Phi or Theta is not.
        factorized = with_likelihood and (cells.notation is None or self.plan.method == "conditional")
        valid = checks(cells, factorized)
        self._groups: type[Stacking] | None = Stacking if cells.grouped else None
        self._picked, self._common = cells.group_vectors(), writer.common
        self._classes = classes = ClassLoop(cells) if self.parameters.spec.classes > 1 else None
        if classes:  # the likelihood is that of a group with all its classes, and picks their parameters itself
            likelihood, valid = Code((classes.declarations, likelihood)), classes.where_they_differ(valid)
            self._groups = GroupsOfClasses if classes.has_groups else None
            self._picked, self._common = [], [*writer.common, *classes.sizes]
        body = lines([valid, likelihood.block("model")])
        derived = [definition.without_blocks for definition in writer.derived]
        kept = [definition for definition in derived if definition.name in writer.latents.values()]
        self._stacking: Stacking | None = None
        self._likelihood = self._repeated(likelihood, [] if writer.generates_latents else kept, derived, body)
        self._knots = knots(cells, lines([body, *derived]).names)
        self._likelihood = Code((self._likelihood, self._knots.code))
        opening = lines([header, defined, writer.code])
        self.tree = self._whole(opening, self._parameters, self._parameters.block("parameters"))
        self._identifiers = identifiers_for(self.tree, classes.aliases if classes else None)
        self.code = tidy(self.tree.printed(self._identifiers))
        self._latents = dict(zip(likelihood.block("parameters").variables, self._sampled_latents, strict=True))

    @cached_property
    def prior_alone(self) -> "Program":
        """Without the likelihood, but with the same coordinates: its density is the prior's and the Jacobian's."""
        return Program(Likelihood(self.likelihood.cells, PRIOR), self.scaled, Code(), like_posterior=True)

    @cached_property
    def preconditioning(self) -> Preconditioning:
        assert isinstance(self.parameterization, Parameterization), "the plain program is sampled as it stands"
        return Preconditioning(self.parameterization)

    def preconditioned(self, data: Mapping[str, Any], cov: Floats, centre: Floats) -> Preconditioned:
        """The same density in coordinates that are whitened by `cov`. `data` are this program's own."""
        code, declared = self._preconditioned
        metric = typed_data(declared, self.preconditioning.data(cov, centre))
        names = [WHITE, *(self.identifier(variable.name) for variable in self._sampled_latents)]
        return Preconditioned(code, {**data, **{n.text: v for n, v in metric.items()}}, names, self.preconditioning)

    def data(self, dataset: Dataset | None, typical: Typical, adaptation: Any = None, nodes: int = 0) -> dict[str, Any]:
        """Each variable of the data block, as an array of its declared type and shape."""
        spec = self.parameters.spec
        if dataset is not None and self.plan.ignores_weights:
            dataset = dataset.unweighted
        groups = [] if dataset is None else rows_by_group(spec, self.likelihood.structure.view(dataset))
        named = [self.likelihood.data(rows, adaptation, nodes) for rows in groups] or [{}] * spec.n_user_groups
        return self._typed(named, typical, {})

    def table_values(self, variables: Mapping[str, Floats]) -> Floats:
        """Any number of draws of the program's variables as the table's values."""
        names = [vector.name for vector in self.parameters.vectors]
        names += [Name(matrix.name) for matrix in self.parameters.matrices]
        found = self.parameters.from_stan({name: variables[self.identifier(name)] for name in names})
        return at_centres(self.parameters.spec, found, inverse=True)

    def sampled(self, values: Floats, typical: Typical) -> dict[str, Any]:
        """One set of the table's values as the variables that are sampled, apart from latents."""
        found = self.parameterization.sampled(at_centres(self.parameters.spec, values), typical)
        return {self.identifier(name): value for name, value in found.items()}

    @property
    def is_plain(self) -> bool:
        return self.likelihood.cells.notation is not None

    @property
    def parameter_names(self) -> list[str]:
        sampled = Code((self._parameters, self._likelihood)).block("parameters").variables
        return [self.identifier(variable.name) for variable in sampled]

    @property
    def samples_latents(self) -> bool:
        return bool(self._latents)

    def latent_shapes(self, data: Mapping[str, Any]) -> dict[Name, tuple[int, ...]]:
        """Of each variable that the likelihood samples for its units."""
        sizes = {name: data.get(self.identifier(name)) for name in self.tree.names}
        return {own.name: stacked.type.shape(sizes) for own, stacked in self._latents.items()}

    def variable(self, name: Name) -> str:
        """The identifier under which a likelihood's per-unit variable is returned."""
        return self.identifier(self._stacking.name(name) if self._stacking else name)

    def latent_variable(self, name: Name) -> str:
        """The same for a latent that a fit keeps."""
        return self.variable(drawn_name(name) if self.likelihood.generates_latents else name)

    @cached_property
    def _preconditioned(self) -> tuple[str, list[Variable]]:
        """That program's text, and the data that it adds."""
        step = self.preconditioning.code()
        tree = self._whole(Code(), Code((step, self._parameters)), step.block("parameters"))
        return tree.printed(self._identifiers), step.block("data").variables

    @property
    def _sampled_latents(self) -> list[Variable]:
        return self._likelihood.block("parameters").variables

    def identifier(self, name: Name | str) -> str:
        return name if isinstance(name, str) else self._identifiers.get(name, name.text)

    def _repeated(self, likelihood: Code, kept: Sequence[Code], derived: Sequence[Code], body: Code) -> Code:
        drawn = drawn_latents(self.likelihood)
        if not self._groups:
            return Code((_for_one_group(likelihood, kept, derived, body), generated_latents(drawn, derived)))
        self._stacking = self._groups(likelihood, [*kept, *drawn], self._common)
        return self._stacking.code(self._picked, [*derived, *drawn], body, generated=bool(drawn))

    def _typed(self, named: Sequence[Mapping[Any, Any]], typical: Typical, more: Mapping[Any, Any]) -> dict[str, Any]:
        """`named` has the likelihood's data for each time that it is repeated."""
        values = {**(self._stacking.values(named) if self._stacking else named[0]), **more}
        values |= {**self._priors.data, **self._knots.data, **self.parameterization.data(typical)}
        values |= self._classes.sizes if self._classes else {}
        declared = Code((self._likelihood, self._parameters)).block("data").variables
        return {self.identifier(name): value for name, value in typed_data(declared, values).items()}

    def _whole(self, opening: Code, parameters: Code, sampled: Code) -> Code:
        parts = {"opening": opening, "parameters": parameters, "sampled": sampled, "likelihood": self._likelihood}
        called = render("program", functions=Code(), plain=self.is_plain, **parts).names
        return render("program", functions=functions_called(called), plain=self.is_plain, **parts)


def _for_one_group(likelihood: Code, kept: Sequence[Code], derived: Sequence[Code], body: Code) -> Code:
    """The latents that a fit keeps are transformed parameters. The others are local, so that Stan returns none."""
    early = needed(derived, *(definition.name for definition in kept))
    local = needed([definition for definition in derived if definition not in early], body)
    blocks = {title: likelihood.block(title) for title in ("data", "transformed data", "parameters")}
    blocks |= {"transformed parameters": lines(early), "model": lines([*local, body])}
    return Code(tuple(Block(title, content) for title, content in blocks.items()))
