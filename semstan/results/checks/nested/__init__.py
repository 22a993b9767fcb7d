"""The fit of random-intercept models: as a whole, and level by level."""
