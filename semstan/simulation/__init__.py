"""Data from a model, and studies that repeat simulating and fitting."""
