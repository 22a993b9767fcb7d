"""Running a copy of the printed program that the user has changed. Its text is never parsed: the engine is asked."""
