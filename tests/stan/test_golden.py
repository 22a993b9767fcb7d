"""Whole programs, to be read. After a deliberate change run `UPDATE_GOLDEN=1 pytest tests/stan/test_golden.py`."""

import os
from pathlib import Path

import pytest
from densities import exact_program
from golden_programs import PROGRAMS, golden_model

FOLDER = Path(__file__).parent / "golden"


@pytest.mark.parametrize("file", PROGRAMS)
def test_the_programs_are_the_golden_ones(file):
    model = golden_model(file)
    codes = {file: model.stan_code, f"{file}_tuned": exact_program(model).code}
    codes |= {f"{file}_sites": model._problem.program.code} if model.plan.sites else {}
    for stem, code in codes.items():
        path = FOLDER / f"{stem}.stan"
        if os.environ.get("UPDATE_GOLDEN"):
            path.write_text(code, encoding="utf-8")
        assert code == path.read_text(encoding="utf-8")


def test_no_golden_program_is_left_over():
    assert {path.stem.removesuffix("_tuned").removesuffix("_sites") for path in FOLDER.iterdir()} == set(PROGRAMS)
