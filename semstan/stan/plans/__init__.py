"""Ways to write the likelihood: which latents are integrated out, and how."""
