"""The manual and the examples, run as a reader would run them."""

import inspect
import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import semstan
from semstan.options import Options

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INTERNALS = sorted((ROOT / "docs" / "internals").glob("*.md"))
OVERVIEW = ROOT / "docs" / "architecture.md"
SOURCES = ("semstan", "grammar", "templates", "tests", "benchmarks", "examples", "docs")
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
SMALLER = {"validate_scale.py": ("--items", "8", "--factors", "2")}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RUN_ELSEWHERE = re.compile(r"pip install|pytest|benchmarks/|cmdstan", re.IGNORECASE)


def blocks(page, *languages):
    return [(language, code) for language, code in FENCE.findall(page.read_text("utf-8")) if language in languages]


def commands(page):
    return [code for _, code in blocks(page, "sh", "bash") if not RUN_ELSEWHERE.search(code)]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def each(name, paths):
    return pytest.mark.parametrize(name, paths, ids=[path.name for path in paths])


@pytest.fixture
def run(tmp_path):
    """Runs a command in a folder that has nothing but the examples, and gives what it printed."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Warning" not in done.stderr
        return done.stdout

    return run


@each("example", EXAMPLES)
def test_an_example_runs_and_converges(example, run):
    printed = run(sys.executable, example, *SMALLER.get(example.name, ()))
    assert printed
    assert "not converged" not in printed.lower()


@each("page", [page for page in PAGES if blocks(page, "python")])
def test_the_python_on_a_page_runs(page, run):
    run(sys.executable, "-c", "\n".join(code for _, code in blocks(page, "python")))


@each("page", [page for page in PAGES if commands(page)])
def test_the_commands_on_a_page_run(page, run):
    assert run("bash", "-e", "-o", "pipefail", "-c", "\n".join(commands(page)))


def test_the_readme_s_first_command_fits_a_model_once_installed(run):
    def steps_in(language):
        script = blocks(ROOT / "README.md", language)[0][1].strip()
        return re.split(r" && |; |\n", re.sub(r"\.venv(/bin/|\\Scripts\\)", "", script))

    steps, windows = steps_in("sh"), steps_in("powershell")
    assert "ability =~ x2" in run("bash", "-c", f"{' && '.join(steps[2:])} --seed 1")
    assert windows[1:] == steps[1:]


def bare(stan):
    return "".join(re.sub(r"//.*", "", stan).split())


def test_the_lesson_quotes_the_program_that_it_last_printed(capsys):
    names, program, quoted = {}, "", 0
    for language, code in blocks(ROOT / "docs" / "stan-lesson.md", "python", "stan"):
        if language == "stan":
            for excerpt in code.split("// ..."):
                assert bare(excerpt) in bare(program), f"{excerpt}\nis not in\n{program}"
                quoted += 1
        elif "stan_code" in code:
            exec(code, names)
            program = capsys.readouterr().out
    assert quoted


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each("page", [*PAGES, *INTERNALS, ROOT / "CHANGELOG.md"])
def test_relative_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_files_that_the_maintainers_pages_name_exist():
    """A page may leave out the folders before a path."""
    found = [path for folder in SOURCES for path in [ROOT / folder, *(ROOT / folder).rglob("*.*")]]
    files = [path.as_posix() for path in found if "__pycache__" not in path.parts]
    known = "\n".join([*files, ""])
    missing = [
        f"{page.name}: {name}"
        for page in [OVERVIEW, *INTERNALS]
        for name in re.findall(r"`([\w/]+(?:/|\.(?:py|stan|jinja|json|lark|ipynb)))`", prose(page))
        if (f"/{name}" if name.endswith("/") else f"/{name}\n") not in known
    ]
    assert missing == []


def test_every_page_and_example_is_listed():
    readme, models = prose(ROOT / "README.md"), prose(ROOT / "docs" / "models.md")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [page.name for page in INTERNALS if f"(internals/{page.name})" not in prose(OVERVIEW)] == []
    assert [example.name for example in EXAMPLES if f"/{example.name})" not in models] == []


def test_the_api_page_has_every_name_and_argument():
    page = prose(ROOT / "docs" / "api.md")
    keywords = [option.name for option in fields(Options)] + list(inspect.signature(semstan.Model.sample).parameters)
    assert [name for name in keywords if name != "self" and f"| `{name}` |" not in page] == []

    methods = {name: one for name, one in inspect.getmembers(semstan.Fit) if inspect.isfunction(one) and name[0] != "_"}
    public = methods | {name: getattr(semstan, name) for name in semstan.__all__}
    for name in public.keys() - {"Fit", "SemstanError"}:
        written = re.findall(rf"`{name}\((.*?)\)`", page)  # Model and Fit may both have it
        arguments = [argument for argument in inspect.signature(public[name]).parameters if argument != "self"]
        assert arguments in [re.findall(r"(?:^|, )\**(\w+)", one) for one in written], name
