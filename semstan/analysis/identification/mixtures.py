"""What a mixture needs beyond the identification of its classes as if they were known groups."""

from dataclasses import replace

from semstan.ir.table import Spec


def with_known_classes(spec: Spec) -> Spec:
    """The logits are no part of any class's moments, so they are put at 0."""
    if spec.classes == 1:
        return spec
    rows = tuple(replace(row, value=0.0, parameter=None) if spec.is_membership(row) else row for row in spec.rows)
    left = {row.parameter for row in rows}
    constraints = tuple(one for one in spec.constraints if left.issuperset((one.parameter, *one.inputs)))
    similar = tuple(one for one in spec.similar if left.issuperset(one.parameters))
    return replace(spec, rows=rows, constraints=constraints, similar=similar)
