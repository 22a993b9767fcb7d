"""The options that say what a model means and how its program is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Options:
    identification: str = "marker"
    kind: str = "sem"
    orthogonal: bool = False
    group: str | None = None
    group_equal: Sequence[str] = ()
    group_partial: Sequence[str] = ()
    group_similar: Mapping[str, float] = field(default_factory=dict)
    cluster: str | None = None
    ordered: Sequence[str] | bool = ()
    link: str = "probit"
    families: Mapping[str, str] = field(default_factory=dict)
    priors: Mapping[str, str] = field(default_factory=dict)
    missing: str = "model"
    form: str = "marginal"
    latent_covariance: str = "cholesky"
    orient: bool = True
