"""The driver: model text and data in, each stage in turn, a fit out."""
