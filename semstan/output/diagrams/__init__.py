"""Path diagrams: what is shown (`paths`, `texts`), where it stands, how its lines run, and the page."""
