"""Indentation and line breaks for generated Stan, so that templates need not keep track of their depth."""

import re
import textwrap
from itertools import islice

from semstan.stan.code import NO_BREAK

WIDTH = 100
INDENT = "  "
BREAK = re.compile(r"(?<=[,=]) | (?=[+|-] )")
SHORT_LOOP = re.compile(r"(for \(\w+ in \w+:\w+\)) (.*;)")  # gets braces if it can't stay on one line


def tidy(code: str) -> str:
    lines: list[str] = []
    depth = 0
    continued = False
    waiting = code.split("\n")[::-1]
    while waiting:
        line = waiting.pop()
        statement, marker, remark = (part.strip() for part in line.partition("//"))
        statement = re.sub(" +", " ", statement)  # a loop's body may bring its template's indentation
        if statement.startswith("}"):
            depth -= 1
            while not lines[-1]:
                lines.pop()
        margin = INDENT * (depth + 2 * continued)
        if len(margin + statement) > WIDTH and (loop := SHORT_LOOP.fullmatch(statement)):
            waiting += ["}", f"{loop[2]} {marker} {remark}", f"{loop[1]} {{"]
            continue
        if marker and statement and len(f"{margin}{statement}  // {remark}") <= WIDTH:
            lines.append(f"{margin}{statement}  // {remark}")
        elif marker or statement:
            remark = line.partition("//")[2].rstrip().removeprefix(" ")
            lines += _comment(remark, margin) if marker else []
            lines += _statement(statement, margin) if statement else []
        elif lines and lines[-1] and not lines[-1].endswith("{"):
            lines.append("")
        if statement:
            continued = not statement.endswith((";", "{", "}"))
            depth += statement.endswith("{")
    return "\n".join(lines).rstrip().replace(NO_BREAK, " ") + "\n"


def _wrap(text: str, first: str, rest: str) -> list[str]:
    return textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )


def _comment(text: str, margin: str) -> list[str]:
    hanging = "    " if text.startswith(" ") else ""
    return _wrap(text, f"{margin}// ", f"{margin}// {hanging}") or [f"{margin}//"]


def _statement(text: str, margin: str) -> list[str]:
    """Break before a sign, or after a comma or an equals sign, inside as few brackets as a fairly full line allows."""
    lines, rest = [], margin + text
    while len(rest) > WIDTH:
        places = (found.start() for found in BREAK.finditer(rest, len(rest) - len(rest.lstrip())))
        breaks = list(islice(places, WIDTH))  # no more can fit, and a matrix may have thousands
        fitting = (
            [at for at in breaks if WIDTH // 3 < at <= WIDTH] or [at for at in breaks if at <= WIDTH][-1:] or breaks[:1]
        )
        if not fitting:
            break
        at = min(fitting, key=lambda at: (_depth(rest[:at]), rest[at - 1] == "=", rest[at - 1] != ",", -at))
        lines.append(rest[:at])
        rest = margin + 2 * INDENT + rest[at + 1 :]
    return [*lines, rest]


def _depth(text: str) -> int:
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))
