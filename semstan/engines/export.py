"""Write a run to a folder, for plain CmdStan."""

import os
from pathlib import Path

from semstan.engines import cmdstan_inputs as inputs
from semstan.engines.interface import BoundProgram, Run
from semstan.errors import SemstanError

_README = "README.md"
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
"""


def export(folder: str | os.PathLike[str], program: BoundProgram, run: Run) -> Path:
    """Write program, data, starts, metric and the commands that run them. Only an earlier export is overwritten."""
    folder = Path(folder).expanduser()
    # The README goes first: it marks the other files as ours, even if the writing is interrupted.
    files = {
        _README: _readme(run),
        "model.stan": program.code,
        inputs.DATA_FILE: inputs.as_json(program.data),
        **inputs.run_files(program, run),
    }
    try:
        taken = [name for name in files if (folder / name).exists()]
        if taken and not _holds_export(folder):
            raise SemstanError(f"An export to {folder} would overwrite {', '.join(taken)}. Choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise SemstanError(f"Cannot export to {folder}: {error.strerror}.") from error
    return folder


def _holds_export(folder: Path) -> bool:
    readme = folder / _README
    return readme.is_file() and readme.read_text(encoding="utf-8", errors="replace").startswith(_TITLE)


def _readme(run: Run) -> str:
    chains = range(1, len(run.starts) + 1)
    commands = ("./model " + " \\\n  ".join(map(" ".join, inputs.sample_arguments(run, chain))) for chain in chains)
    return _TITLE + _INSTRUCTIONS.format(chains="\n".join(commands), draws=" ".join(map(inputs.draws_file, chains)))
