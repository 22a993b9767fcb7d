"""Mixtures: the search for their modes, and the labels of their classes."""
