"""The within level of a model with lags or random variances, as a state-space model given each person's effects."""
