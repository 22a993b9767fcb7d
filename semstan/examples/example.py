"""One example: a model, the options that it needs, and data simulated from a population with a fixed seed."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from semstan.errors import SemstanError
from semstan.output.files import PathLike, resolved

if TYPE_CHECKING:
    import pandas as pd

    from semstan.api.fit import Fit
    from semstan.api.model import Model


@dataclass(frozen=True)
class Example:
    """`text` is the model, and `options` are what `Model` needs for it.

    `population` has the true values, and `design` the other arguments that `simulate` makes `data` with.
    """

    name: str
    description: str
    text: str
    population: str
    design: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def data(self) -> "pd.DataFrame":
        """The same simulated rows every time. `attrs["values"]` has the true values."""
        from semstan.simulation.simulate import simulate

        return simulate(self.population, **self.options | self.design).round(3)

    def model(self, **options: Any) -> "Model":
        """The `Model` of these data. `options` add to the example's own, or replace them."""
        from semstan.api.model import Model

        return Model(self.text, self.data, **self.options | options)

    def fit(self, **options: Any) -> "Fit[Model]":
        """Fit the model to these data, with any options of `semstan.fit`."""
        from semstan.api.model import fit

        return fit(self.text, self.data, **self.options | options)

    def write(self, folder: PathLike = ".") -> tuple[Path, Path]:
        """Write NAME.lav and NAME.csv. If either is there with other content, nothing is written."""
        model, data = (resolved(folder) / f"{self.name}.{suffix}" for suffix in ("lav", "csv"))
        contents = {model: self._heading() + self.text, data: self.data.to_csv(index=False, lineterminator="\n")}
        try:
            new = {path: text.encode() for path, text in contents.items() if not _holds(path, text)}
            for path in new:
                if path.exists(follow_symlinks=False):
                    raise SemstanError(f"The example would overwrite {path}. Move that file, or use another folder.")
            model.parent.mkdir(parents=True, exist_ok=True)
            for path, content in new.items():
                with path.open("xb") as file:
                    file.write(content)
        except OSError as error:
            raise SemstanError(f"Can't write the example to {model.parent}: {error.strerror}.") from error
        return model, data

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items()) or "none"
        return f"{self._heading()}{self.text}\nOptions: {options}\nData: {len(self.data):,} rows\n{self.data.head()}"

    def _heading(self) -> str:
        return f"# {self.name}: {self.description}. The data are simulated.\n"


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()
