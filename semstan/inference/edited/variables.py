"""An edited program's variables against those of the program that it came from."""

from collections.abc import Mapping

import numpy as np

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.inference.edited.starts import nearest
from semstan.inference.target import Target
from semstan.stan.program import Program


class _Watched(dict[str, Floats]):
    """Notes the names that are looked up."""

    def __init__(self, values: Mapping[str, Floats]) -> None:
        super().__init__(values)
        self.read: list[str] = []

    def __getitem__(self, name: str) -> Floats:
        self.read.append(name)
        return super().__getitem__(name)


def estimated(program: Program, original: Mapping[str, Floats]) -> list[str]:
    """The variables from which the table's values are read. `original` is one draw of the unedited program."""
    program.table_values(watched := _Watched(original))
    return list(dict.fromkeys(watched.read))


def require_estimated(program: Program, original: Mapping[str, Floats], edited: Mapping[str, Floats]) -> None:
    """Both are one draw."""
    for name in estimated(program, original):
        if name not in edited:
            raise SemstanError(
                f"The edited program has no variable {name}, from which the model's estimates are read. Keep that "
                "name. To fix it at a value, or to compute it from new parameters, define it in transformed parameters."
            )
        if (was := np.shape(original[name])) != (now := np.shape(edited[name])):
            raise SemstanError(
                f"{name} is {_size(now)} in the edited program, but the model's estimates are read from {_size(was)}. "
                "Keep its size, and give what is new a name of its own."
            )


def added(target: Target, home: Floats, edited: Mapping[str, Floats]) -> list[str]:
    """The new variables of one draw, and those that the unedited `target`, from `home`, computes otherwise."""
    program, original = target.program, target.engine.constrain(nearest(target.engine, edited, home))
    own = {*estimated(program, original), *program.parameter_names}
    own.update(map(program.latent_variable, program.likelihood.latents.values()))

    def is_new(name: str) -> bool:
        if name not in original or np.shape(original[name]) != np.shape(edited[name]):
            return True
        return name not in own and not np.allclose(original[name], edited[name], atol=0, equal_nan=True)

    return list(filter(is_new, edited))


def _size(shape: tuple[int, ...]) -> str:
    return f"{' × '.join(map(str, shape))} numbers" if shape else "a single number"
