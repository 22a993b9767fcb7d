"""Whether the data could tell a model's parameters apart."""
