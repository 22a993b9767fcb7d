"""What users call: `Model`, `Fit`, and the functions that make and compare them."""
