"""What a model implies at given parameter values, in NumPy."""

import numpy as np

# glibc keeps freed memory up to twice the largest block that it has had back (see mallopt). Until one is this large,
# it returns the temporary arrays of each batch to the system, and a third of the time goes on faulting them in again.
np.empty(2**21)
