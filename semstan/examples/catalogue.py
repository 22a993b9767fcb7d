"""The examples, each read from a file in `models/`."""

import tomllib
from importlib.resources import files
from typing import overload

from semstan.errors import one_of
from semstan.examples.example import Example


class Catalogue(dict[str, Example]):
    """The examples by name. It prints as a list of them."""

    def __repr__(self) -> str:
        width = max(map(len, self), default=0)
        return "\n".join(f"{name:{width}}  {one.description}" for name, one in self.items())


@overload
def example(name: None = None) -> Catalogue: ...
@overload
def example(name: str) -> Example: ...
def example(name: str | None = None) -> Example | Catalogue:
    """A model with simulated data and the options that it needs: `example("growth").fit()`. Without a name, all."""
    catalogue = Catalogue()
    # A file's name begins with its place in the list, which runs from the simplest model to the hardest.
    for file in sorted(files("semstan.examples").joinpath("models").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".toml"):
            own = file.name.removesuffix(".toml").partition("_")[2]
            catalogue[own] = Example(own, **tomllib.loads(file.read_text("utf-8")))
    return catalogue if name is None else catalogue[one_of(name, catalogue, "an example")]
