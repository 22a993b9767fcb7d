import json
from dataclasses import fields, is_dataclass, replace

import pytest

from semstan.inference.posterior import Posterior
from semstan.ir.constraints import Constraint, Inequality
from semstan.ir.expressions import Call
from semstan.ir.prior import Basis, Combination
from semstan.ir.table import LOGIT, Categorical, Distributional, Level, Node, Row, Spec
from semstan.options import Options
from semstan.output.saved import schema
from semstan.output.saved.encoding import Record

STORED_ELSEWHERE = {Posterior: {"latents"}}


def records(kind, seen):
    """Every record that a kind can hold."""
    if isinstance(kind, list | tuple | dict):
        parts = kind.values() if isinstance(kind, dict) else kind
    elif hasattr(kind, "read") and id(kind) not in seen:
        seen.add(id(kind))
        yield from [kind] if isinstance(kind, Record) else []
        parts = vars(kind).values()
    else:
        return
    for part in parts:
        yield from records(part, seen)


@pytest.mark.parametrize("record", list(records(schema.FIT, set())), ids=lambda record: record.cls.__name__)
def test_the_format_holds_every_field_of_a_stored_class(record):
    declared = {field.name for field in fields(record.cls)} if is_dataclass(record.cls) else set(record.cls._fields)
    stored = {attribute for attribute, _ in record.keys.values()} | STORED_ELSEWHERE.get(record.cls, set())
    assert declared == stored, "Give each field its line in semstan/results/schema.py."


def through_json(kind, value):
    return kind.read(json.loads(json.dumps(kind.write(value, {}))), {})


def test_formulas_lags_levels_and_categorical_covariates_come_back():
    formula = Call("/", (1.0, Call("exp", ("2",))))
    spec = Spec((), (), constraints=(Constraint(0, 0.0, (), formula),), inequalities=(Inequality(formula, 0.5, 2),))
    spec = replace(
        spec,
        categorical=(Categorical("c", 1, ("c_b",), ((0.0,), (1.0,))),),
        rows=(Row("y", "~", "lag(y)", factors=("y",), lags=(1,)),),
        levels=(Level(name="class", parent=3),),
        distributional={Node("logit(c_b)"): Distributional("c", LOGIT)},
    )
    assert through_json(schema.TABLE, spec) == spec


@pytest.mark.parametrize("codes", [None, (), (-99.0, 999), {"age": (999.0,)}, {}])
@pytest.mark.parametrize("ordered", [True, ("u", "v")])
def test_options_of_several_shapes_come_back(codes, ordered):
    options = Options(missing_codes=codes, ordered=ordered, auxiliary=("z",))
    assert through_json(schema.OPTIONS, options) == options


def test_the_basis_of_default_priors_comes_back():
    effects = ((Node("i", 2), Node("s", 2), (1.5,)),)
    basis = Basis({Node("x"): (2.5,)}, (Combination(1, None, ((0, 0.5),)),), effects)
    assert through_json(schema.BASIS, basis) == basis
