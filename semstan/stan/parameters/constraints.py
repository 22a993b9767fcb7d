"""The parameters that equalities set and those that inequalities bound, computed from what is sampled."""

from math import sqrt
from typing import Any

from semstan.ir.constraints import Constraint
from semstan.stan.algebra import bounds, constant, scalar, total
from semstan.stan.declarations import Declaration
from semstan.stan.names import comment
from semstan.stan.parameters.bounded import from_place
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.formulas import stan_formula
from semstan.stan.parameters.vectors import SD_SYMBOLS, Vector
from semstan.stan.part import Line, Part


class Constraints:
    """Adds the data and the Jacobians that its statements need to `part`, and the data's values to `numbers`."""

    def __init__(self, cells: Cells, part: Part, numbers: dict[str, Any]) -> None:
        self.cells, self.parameters, self.spec = cells, cells.parameters, cells.parameters.spec
        self.part, self._numbers = part, numbers

    def bounded(self, vector: Vector, place: str) -> Declaration:
        """A parameter with a limit, from the expression for its place within that."""
        assert vector.limit is not None
        value, jacobian = from_place(vector.limit, place, self._sampled_value)
        if vector.symbol in SD_SYMBOLS:
            value, jacobian = f"sqrt({value})", f"{jacobian} - log({vector.name}[1])".strip()
        if jacobian:
            self.part.model.append(f"target += {jacobian};  // the Jacobian from {vector.name}'s place in its bounds")
        return Declaration("vector[1]", vector.name, value=value)

    def checks(self) -> list[Declaration]:
        """For the inequalities that no bound ensures."""
        values = (stan_formula(formula, self._value) for formula in self.parameters.limits.unsolved)
        return [
            Declaration("real<lower=0>", self.cells.names(f"slack_{number}"), "rejects what breaks a constraint", value)
            for number, value in enumerate(values, 1)
        ]

    def derived(self, constraint: Constraint) -> Declaration:
        """With one group, the parameter that an equality sets."""
        row = self.parameters.row(constraint.parameter)
        name = self.cells.references[constraint.parameter]
        weights = [constant(weight) for _, weight in constraint.weights]
        if row.hidden:  # these weights come from the data
            source = self.cells.names(f"{name}_weights")
            self._numbers[source] = [weight for _, weight in constraint.weights]
            self.part.data.append(Declaration(f"vector[{len(weights)}]", source, "minus the predictors' means"))
            weights = [scalar(f"{source}[{place}]") for place in range(1, len(weights) + 1)]
        terms = (self.cells.value(p) * weight for (p, _), weight in zip(constraint.weights, weights, strict=True))
        value = str(constant(constraint.constant) + total(terms))
        if constraint.formula is not None:
            value = stan_formula(constraint.formula, self._value)
        low, high = (sqrt(max(row.lower, 0)), sqrt(row.upper)) if row.is_variance else (row.lower, row.upper)
        remark = f"{comment(self.spec.row_name(row))}, set by a constraint"
        return Declaration(f"real{bounds(low, high)}", name, remark, f"sqrt({value})" if row.is_variance else value)

    def in_pool(self) -> list[Line]:
        """With several, the statements that set all of them."""
        constraints, pool = self.spec.constraints, self.cells.pool
        lines = self._linear_in_pool() if any(constraint.formula is None for constraint in constraints) else []
        for place, constraint in enumerate(constraints):
            row, entry = self.parameters.row(constraint.parameter), f"values[{pool[constraint.parameter]}]"
            if constraint.formula is not None:
                value = stan_formula(constraint.formula, self._value)
                lines.append(f"{entry} = {value};  // {comment(self.spec.row_name(row))}")
            if limits := bounds(row.lower, row.upper):
                lines.append(Declaration(f"real{limits}", f"bounded_{place}", value=entry))
        return lines

    def _linear_in_pool(self) -> list[Line]:
        constraints, pool = self.spec.constraints, self.cells.pool
        inputs = sorted({parameter for constraint in constraints for parameter, _ in constraint.weights})
        self._numbers |= {
            "constraint_constant": [constraint.constant for constraint in constraints],
            "constraint_inputs": [pool[parameter] for parameter in inputs],
            "constraint_weights": [[dict(c.weights).get(parameter, 0.0) for parameter in inputs] for c in constraints],
        }
        self.part.data += [
            Declaration(f"vector[{len(constraints)}]", "constraint_constant"),
            Declaration(f"array[{len(inputs)}] int", "constraint_inputs"),
            Declaration(f"matrix[{len(constraints)}, {len(inputs)}]", "constraint_weights"),
        ]
        first = pool[constraints[0].parameter]
        value = "constraint_constant" + " + constraint_weights * values[constraint_inputs]" * bool(inputs)
        return [f"values[{first}:{first + len(constraints) - 1}] = {value};  // set by constraints"]

    def _sampled_value(self, name: str) -> str:
        """A parameter on the table's scale, before the groups' values are gathered."""
        reference = self.cells.references[int(name)]
        return f"square({reference})" if self.parameters.row(int(name)).is_variance else reference

    def _value(self, name: str) -> str:
        return self.cells.value(int(name)).factor
