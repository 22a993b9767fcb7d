"""From the IR to a Stan program and its data."""
