"""The parts of a fit as JSON and plain arrays, and back. Only the classes listed here can be rebuilt."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from semstan.data.dataset import Dataset
from semstan.errors import Span
from semstan.ir.expressions import Call
from semstan.ir.prior import Prior
from semstan.ir.table import Constraint, Definition, Level, Row, Similar, Spec
from semstan.options import Options
from semstan.results.indexes import index_from, index_parts
from semstan.sampling.posterior import Posterior

# The keys are part of the file format, and so are these classes' field names. A new field needs a default that
# means what older files meant, and a higher `storage.FORMAT`, so that older releases refuse the file.
CLASSES: dict[str, type] = {
    "Call": Call,
    "Constraint": Constraint,
    "Dataset": Dataset,
    "Definition": Definition,
    "Level": Level,
    "Options": Options,
    "Posterior": Posterior,
    "Prior": Prior,
    "Row": Row,
    "Similar": Similar,
    "Span": Span,
    "Spec": Spec,
}
_KEYS = {cls: key for key, cls in CLASSES.items()}


@dataclass
class Codec:
    """Arrays stay out of the JSON, which refers to them by name."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list | tuple):
            return [self.encode(each) for each in value]
        if isinstance(value, np.ndarray):
            name = f"array{len(self.arrays)}"
            self.arrays[name] = value
            return {"array": name}
        if isinstance(value, pd.Index):
            return {"index": self.encode(index_parts(value))}
        if isinstance(value, Mapping):
            return {"mapping": self.encode(list(value.items()))}
        return {_KEYS[type(value)]: {each.name: self.encode(getattr(value, each.name)) for each in fields(value)}}

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(self.decode(each) for each in value)
        if not isinstance(value, dict):
            return value
        ((key, content),) = value.items()
        match key:
            case "array":
                return self.arrays[content]
            case "index":
                return index_from(self.decode(content))
            case "mapping":
                return dict(self.decode(content))
        return CLASSES[key](**{name: self.decode(each) for name, each in content.items()})
