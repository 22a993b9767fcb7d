"""Lets writers that still build strings work beside those that build trees. It goes when the last of them does."""

import os
import re
import sys
from collections import Counter

_users: dict = {}
_by_number: list = []
PLACEHOLDER = re.compile(r"\x02\w*?\x04(\d{6})\x03")
leftovers: Counter = Counter()
_SKIPPED = (
    "transition.py",
    "expressions.py",
    "code.py",
    "templates.py",
    "algebra.py",
    "types.py",
    "names.py",
    "functools.py",
    "part.py",
    "declarations.py",
    "<string>",
    "literals.py",
)


def note(what):
    if os.environ.get("LEFTOVERS"):
        frame = sys._getframe(1)
        while frame.f_code.co_filename.endswith(_SKIPPED) or "jinja2" in frame.f_code.co_filename:
            frame = frame.f_back
        leftovers[frame.f_code.co_filename.rpartition("/main/")[2], frame.f_lineno, what] += 1


def placeholder(name):
    if name.owner is None:
        return name.text
    key = name.text, name.owner
    if key not in _users:
        _users[key] = f"\x02{re.sub('[^A-Za-z0-9]', '_', name.text)}\x04{len(_users):06}\x03"
        _by_number.append(name)
    return _users[key]


def text_of(tree):
    return "".join(leaf if isinstance(leaf, str) else placeholder(leaf) for leaf in tree.leaves())


def split(text):
    return [_by_number[int(part)] if place % 2 else part for place, part in enumerate(PLACEHOLDER.split(text)) if part]


def parts(given):
    return [piece for part in given for piece in (split(part) if isinstance(part, str) else [part])]


def from_text(text):
    from functools import cached_property

    from semstan.stan.code import words_of
    from semstan.stan.expressions import Formula, Name, Number, at

    if text.isascii() and text.isidentifier():
        return Name(text)
    if PLACEHOLDER.fullmatch(text):
        return split(text)[0]
    if re.fullmatch(r"\d+", text):
        return Number(int(text))
    if found := re.fullmatch(r"(\w+)\[(\d+)\]", text):
        note("Stan as a string: " + text[:40])
        return at(found[1], int(found[2]))
    global Raw
    if Raw is None:

        class Raw(Formula):
            @cached_property
            def names(self):
                source = text_of(self)
                if os.environ.get("LEFTOVERS"):
                    leftovers[
                        self.__dict__.get("origin", ("?", 0)) + ("Stan as a string: " + " ".join(source.split())[:40],)
                    ] += 1
                return words_of(PLACEHOLDER.sub(" ", source)) | {
                    p for p in split(re.sub("//.*", "", source)) if isinstance(p, Name)
                }

    raw = Raw(tuple(split(text)))
    if os.environ.get("LEFTOVERS"):
        frame = sys._getframe(1)
        while frame.f_code.co_filename.endswith(_SKIPPED) or "jinja2" in frame.f_code.co_filename:
            frame = frame.f_back
        raw.__dict__["origin"] = frame.f_code.co_filename.rpartition("/main/")[2], frame.f_lineno
    return raw


Raw = None


def type_of(text):
    from semstan.stan.types import stan_type

    found = re.fullmatch(r"(?:array\[(.*?)\] )?([a-z_]+)(?:<(.*)>)?(?:\[(.*)\])?", text)
    array, sizes = ([size.strip() for size in part.split(",")] if part else [] for part in (found[1], found[4]))
    return stan_type(
        found[2], *sizes, array=array, **dict(b.split("=") for b in found[3].split(", ")) if found[3] else {}
    )


def code_of(lines):
    """Old lines (strings and Declarations) as Code."""
    from semstan.stan import code
    from semstan.stan.expressions import Expression, Formula

    return code.lines(
        line.code
        if hasattr(line, "code")
        else line
        if isinstance(line, Expression)
        else from_text(line)
        if line
        else Formula(())
        for line in lines
    )


def blocks(part):
    """An old Part as Code."""
    from semstan.stan.code import Block, Code

    if isinstance(part, Code):
        return part
    titles = {"data": "data", "parameters": "parameters", "transformed parameters": "transformed", "model": "model"}
    return Code(tuple(Block(title, code_of(getattr(part, own))) for title, own in titles.items()))


def likelihood(plan):
    from semstan.stan.code import Block, Code, Comment
    from semstan.stan.expressions import Name, expression

    derived = [code_of([one]) if not isinstance(one, Code) else one for one in plan.derived]
    if isinstance(plan.code, Code):
        return plan.code, derived, [expression(name) for name in plan.common]
    blocks = {
        "data": plan.declarations,
        "parameters": plan.parameters,
        "model": [plan.code.strip()] if plan.code else [],
    }
    opening = Comment(Code(("// ", from_text(plan.plan.description))))
    common = [expression(d.name) for d in plan.declarations if getattr(d, "common", False)]
    return Code((opening, *(Block(title, code_of(own)) for title, own in blocks.items()))), derived, common
