import json
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import TypeAliasType, get_args, get_origin

import numpy as np
import pytest

from semstan.inference.posterior import Posterior, WarmupDraws
from semstan.ir.constraints import Constraint, Inequality
from semstan.ir.expressions import Call
from semstan.ir.prior import Basis, Combination
from semstan.ir.table import Node, Row, Spec
from semstan.ir.variables import LOGIT, Categorical, Distributional, Level
from semstan.options import Options
from semstan.output.saved.encoding import Encoding, attributes
from semstan.output.saved.schema import KEYS, SavedFit

STORED_ELSEWHERE = {Posterior: {"latents", "added"}, WarmupDraws: {"latents", "added"}}


@pytest.mark.parametrize("cls", KEYS, ids=lambda cls: cls.__name__)
def test_the_format_holds_every_field_of_a_stored_class(cls):
    declared = {field.name for field in fields(cls)} if is_dataclass(cls) else set(cls._fields)
    stored = {name for name, _ in attributes(cls).values()} | STORED_ELSEWHERE.get(cls, set())
    assert declared == stored, "Give each field its key in semstan/output/saved/schema.py."


def layout(kind, inside=()):
    """What JSON holds for a type, with no name of a stored class, attribute or alias."""
    cls, inner = get_origin(kind) or kind, get_args(kind)
    if isinstance(cls, TypeAliasType):
        return layout(cls.__value__, inside)
    if cls in inside:
        return "recursive"
    if cls in KEYS:
        return {key: layout(own, (*inside, cls)) for key, (_, own) in attributes(cls).items()}
    if not inner or cls is np.ndarray:
        return cls.__name__
    name = "list" if cls is Sequence or ... in inner else cls.__name__.removesuffix("Type")
    parts = [layout(own, inside) for own in inner if own is not ...]
    parts = sorted(parts, key=str) if name == "Union" else parts
    return f"{name}[{', '.join(parts)}]" if all(isinstance(part, str) for part in parts) else {name: parts}


def test_a_changed_type_does_not_change_the_format_unnoticed():
    assert layout(SavedFit) == json.loads(Path(__file__).with_name("format_5.json").read_text())


@pytest.mark.parametrize("stored", [{"lhs": 1, "op": "~"}, {"lhs": "y", "op": "~", "factors": "x"}, ["y", "~"]])
def test_a_value_of_the_wrong_type_is_not_read(stored):
    with pytest.raises(TypeError):
        Encoding({}).read(stored, Row)


def through_json(kind, value):
    encoding = Encoding({})
    return encoding.read(json.loads(json.dumps(encoding.write(value, kind))), kind)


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
    assert through_json(Spec, spec) == spec


@pytest.mark.parametrize("codes", [None, (), (-99.0, 999), {"age": (999.0,)}, {}])
@pytest.mark.parametrize("ordered", [True, ("u", "v")])
def test_options_of_several_shapes_come_back(codes, ordered):
    options = Options(missing_codes=codes, ordered=ordered, auxiliary=("z",))
    assert through_json(Options, options) == options


def test_the_basis_of_default_priors_comes_back():
    effects = ((Node("i", 2), Node("s", 2), (1.5,)),)
    basis = Basis({Node("x"): (2.5,)}, (Combination(1, None, ((0, 0.5),)),), effects)
    assert through_json(Basis, basis) == basis
