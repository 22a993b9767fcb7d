"""Stan text stands in the templates, where a text search finds it, and users' text stays inside comments."""

import ast
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from golden_programs import PROGRAMS, golden_model

from semstan.stan.code import Code, Comment, Prose
from semstan.stan.expressions import Name, call
from semstan.stan.names import identifiers_for
from semstan.stan.templates import macros

ROOT = Path(__file__).parents[2]
FILLED_IN = re.compile(r"\{% if .*\{% endif \+?%\}|\{% for .*\{% endfor \+?%\}|\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}")


def statements(text):
    return [statement for line in text.splitlines() if (statement := line.partition("//")[0].strip())]


@cache
def template_statements():
    """Those with a word of their own, or a lone brace, as one pattern with wildcards for what is filled in."""
    sources = "\n".join(path.read_text() for path in (ROOT / "templates").rglob("*.stan*"))
    own = (line for line in statements(FILLED_IN.sub("\0", sources)) if re.search(r"[A-Za-z]|^[{}]$", line))
    return re.compile("|".join(re.escape(line).replace("\0", ".*") for line in own))


def found_in_templates(tree):
    """For each line of a program, before long ones are broken, whether a template has it."""
    return [bool(template_statements().fullmatch(line)) for line in statements(tree.printed(identifiers_for(tree)))]


def prose_in(tree):
    """The text that Python hands to templates."""
    if isinstance(tree, Prose):
        yield tree.text
    elif not isinstance(tree, str | Name):
        for piece in [tree.content] if isinstance(tree, Comment) else tree.pieces():
            yield from prose_in(piece)


def words(texts):
    return set(re.findall(r"[A-Za-z]\w*", " ".join(texts)))


@pytest.mark.parametrize("file", PROGRAMS)
def test_most_statements_and_all_comments_stand_in_templates(file):
    problem = golden_model(file)._problem
    spec, tree = problem.spec, problem.program.tree
    assert np.mean(found_in_templates(tree)) > 0.6
    own = [*spec.equations, *map(spec.row_name, spec.rows), *(one.text for one in spec.definitions)]
    assert words(prose_in(tree)) <= words(own) | words(
        path.read_text() for path in (ROOT / "templates").rglob("*.jinja")
    )


def test_python_holds_no_statement_or_comment_of_stan():
    for path in (ROOT / "semstan" / "stan").rglob("*.py"):
        if path.name not in ("templates.py", "code.py", "layout.py"):  # these read templates, and break long lines
            nodes = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
            assert not [text for text in texts if re.search(r";$|//|\+=| ~ ", text)], path


def test_text_can_stand_only_in_a_comment_and_stays_on_its_line():
    text = "a;\n} #include b"
    with pytest.raises(TypeError, match="not a name"):
        call("f", text)
    with pytest.raises(TypeError, match="only in a comment"):
        identifiers_for(macros("groups").store(text, "x"))
    assert Comment(Code(("// ", Prose(text)))).printed({}) == "// a; } # include b"
