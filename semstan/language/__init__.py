"""From model text to the IR."""
