import subprocess
from pathlib import Path

import pytest

GOLDEN = sorted((Path(__file__).parents[1] / "stan" / "golden").glob("*.stan"))


@pytest.mark.cmdstan
def test_cmdstan_accepts_every_golden_program_without_a_warning(tmp_path):
    from cmdstanpy import cmdstan_path

    stanc = [Path(cmdstan_path(), "bin", "stanc"), f"--o={tmp_path / 'model.hpp'}"]
    results = {path.name: subprocess.run([*stanc, path], capture_output=True, text=True) for path in GOLDEN}
    assert results
    assert {name: done.stderr for name, done in results.items() if done.returncode or done.stderr} == {}
