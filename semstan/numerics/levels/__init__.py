"""Any number of levels, nested or crossed: the likelihood, the latents' posterior, and units left out."""
