"""Estimates, checks and scores: functions of a model, its data and its draws."""
