"""Model and data files. Reading a model imports none of the libraries that data need."""
