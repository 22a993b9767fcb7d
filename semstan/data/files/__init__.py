"""Model and data files. Reading a model imports none of the libraries that data need."""

from semstan.data.files.text import read_model

__all__ = ["read_model"]
