"""The linear-normal part of a model: its reduced form, and its density where values are missing."""
