"""Model fit, cross-validation, prior sensitivity, factor scores and predictions."""
