"""Names and shapes in Graphviz's terms."""

from html import escape
from typing import Any

from semstan.output.plots.paths import Shape

FONT, NAME_SIZE, NUMBER_SIZE = "Helvetica", 12, 10
INCHES = {"box": (0.55, 0.36), "ellipse": (0.95, 0.56), "point": (0.11, 0.11)}


def label(text: str) -> str:
    """Text as an HTML-like label, in which Graphviz takes nothing for markup or for an escape."""
    shown = "".join(character if character.isprintable() else " " for character in text)
    return "<" + (escape(shown).replace("\\", "\\\\") or " ") + ">"


def node_attributes(shape: Shape) -> dict[str, Any]:
    width, height = INCHES[shape.form]
    text = {} if shape.form == "point" else {"label": label(shape.text), "fontname": FONT, "fontsize": NAME_SIZE}
    return {"shape": shape.form, "width": width, "height": height, "margin": "0.08,0.03", **text}
