"""Whether the data could tell a model's parameters apart."""

from semstan.analysis.identification.diagnosis import problem

__all__ = ["problem"]
