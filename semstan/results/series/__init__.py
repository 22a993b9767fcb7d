"""Results of models with lags or random variances, in which each person has moments and states of their own."""
