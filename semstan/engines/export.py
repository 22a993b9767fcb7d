"""Write a run to a folder, for plain CmdStan."""

import hashlib
import os
import re
from pathlib import Path

from semstan.engines import cmdstan_inputs as inputs
from semstan.engines.interface import BoundProgram, Run
from semstan.errors import SemstanError

PROGRAM_FILE, _README = "model.stan", "README.md"
_TITLE = "# A Stan program exported by semstan\n"
_INSTRUCTIONS = """
`model.stan` is the program and `data.json` its data. Each `start_*.json` holds one chain's starting values, and
`metric.json` the inverse metric that the sampler begins with.

Run these commands in this folder, with the variable `CMDSTAN` set to the folder of CmdStan 2.37 or later.

## Compile

The build takes place elsewhere because `make` cannot handle a path with spaces in it.

```sh
build=$(mktemp -d)
cp model.stan "$build"
make -C "$CMDSTAN" "$build/model"
cp "$build/model" .
rm -r "$build"
```

## Sample

```sh
{chains}
"$CMDSTAN/bin/stansummary" {draws}
```

`model.read(folder)` in Python, or `semstan fit MODEL DATA --read FOLDER`, turns the draws into a fit.

## After an edit

Compile again, and run all chains again. The metric fits only as many parameters as the program had, so after adding
or removing one let Stan find its own:

    for i in {numbers}; do
      ./model sample id=$i init=start_$i.json data file=data.json output file=draws_$i.csv sig_figs=17
    done

<!-- model {model} program {program} -->
"""
_MARKS = re.compile(r"<!-- model (\w*) program (\w+) -->")


def export(folder: str | os.PathLike[str], program: BoundProgram, run: Run, model: str = "") -> Path:
    """Write program, data, starts, metric and the commands that run them. Only an earlier export is overwritten.

    `model` is a word by which `exported_model` tells whose export it is.
    """
    folder = Path(folder).expanduser()
    # The README goes first: it marks the other files as ours, even if the writing is interrupted.
    files = {
        _README: _readme(run, model, program.code),
        PROGRAM_FILE: program.code,
        inputs.DATA_FILE: inputs.as_json(program.data),
        **inputs.run_files(program, run),
    }
    try:
        taken = [name for name in files if (folder / name).exists()]
        if taken and not _earlier_readme(folder):
            raise SemstanError(f"An export to {folder} would overwrite {', '.join(taken)}. Choose another folder.")
        if PROGRAM_FILE in taken and _was_edited(folder, program.code):
            raise SemstanError(
                f"{folder / PROGRAM_FILE} was edited after its export, and would be overwritten. Choose another "
                "folder, or delete that file."
            )
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise SemstanError(f"Cannot export to {folder}: {error.strerror}.") from error
    return folder


def exported_model(folder: Path) -> str | None:
    """The `model` that the folder was exported with, if it says."""
    marks = _MARKS.search(_earlier_readme(folder))
    return marks[1] if marks else None


def _earlier_readme(folder: Path) -> str:
    """Empty unless the folder holds an export."""
    readme = folder / _README
    text = readme.read_text(encoding="utf-8", errors="replace") if readme.is_file() else ""
    return text if text.startswith(_TITLE) else ""


def _was_edited(folder: Path, new_code: str) -> bool:
    marks, code = _MARKS.search(_earlier_readme(folder)), (folder / PROGRAM_FILE).read_text("utf-8", "replace")
    return marks is not None and _digest(code) not in (marks[2], _digest(new_code))


def _digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()[:16]


def _readme(run: Run, model: str, code: str) -> str:
    chains = range(1, len(run.starts) + 1)
    commands = ("./model " + " \\\n  ".join(map(" ".join, inputs.sample_arguments(run, chain))) for chain in chains)
    return _TITLE + _INSTRUCTIONS.format(
        chains="\n".join(commands),
        draws=" ".join(map(inputs.draws_file, chains)),
        numbers=" ".join(map(str, chains)),
        model=model,
        program=_digest(code),
    )
