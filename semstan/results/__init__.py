"""From a posterior to what goes into a paper."""
