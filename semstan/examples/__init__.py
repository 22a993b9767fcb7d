"""A model of each kind with simulated data, to start from."""
