"""How a model is integrated: exactly, by quadrature, or by sampling. Stan and NumPy both carry out a `Plan`."""
