"""One step of expectation propagation in Stan: a site's discrete outcomes as a normal pseudo-observation."""
