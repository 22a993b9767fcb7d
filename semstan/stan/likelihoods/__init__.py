"""The Stan code and data of the likelihood: a module for each method that a `Plan` can name."""
