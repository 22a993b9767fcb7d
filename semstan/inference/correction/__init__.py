"""A cheap likelihood in the place of the exact one, corrected to have its gradient and Hessian at the mode.

It is a coarser rule, a weighted subsample of units, or both. Only differences of the third order remain, and those are
held to the limits of a quadrature rule's error.
"""
