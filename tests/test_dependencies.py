import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
FOR_USERS = [
    *PROJECT["dependencies"],
    *(one for extra, own in PROJECT["optional-dependencies"].items() if extra not in ("test", "lint") for one in own),
]


def plain(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_modules():
    for file in (ROOT / "semstan").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_all_that_is_imported_is_declared_with_a_lower_bound():
    declared, providers = {plain(one) for one in FOR_USERS if ">=" in one}, packages_distributions()
    foreign = set(imported_modules()) - sys.stdlib_module_names - {"semstan"}
    assert "numpy" in foreign
    assert [name for name in foreign if declared.isdisjoint(map(plain, providers.get(name, [name])))] == []
