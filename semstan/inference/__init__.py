"""From a Stan program to a posterior."""
