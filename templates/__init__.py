"""Jinja templates, and the Stan functions that programs include."""
