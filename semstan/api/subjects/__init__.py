"""The methods of a `Fit` by subject. They delegate, and import SciPy, ArviZ and Matplotlib only when called."""
