"""What is asked of a fit afterwards: how well it fits, how it compares, what its priors do, and its scores."""
