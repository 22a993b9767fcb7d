from pathlib import Path

import pandas as pd
import pytest

from semstan.cli import main

DATA = str(Path(__file__).parents[2] / "examples" / "data" / "holzinger_swineford.csv")
GROUPS = ["f =~ x1 + x2 + x3 + x9", DATA, "--group", "school", "--chains", "2", "--draws", "200", "--seed", "1"]


@pytest.mark.slow
def test_a_fit_prints_its_modifications_and_differences(capsys):
    main(["fit", *GROUPS, "--group-similar", "intercepts=0.1", "--modifications", "--group-differences"])
    printed = capsys.readouterr().out
    assert "Modification Indices:" in printed and "std_epc" in printed and "differs" in printed


def test_differences_need_similar_groups(capsys):
    assert main(["fit", *GROUPS, "--group-differences"]) == 1 and "--group-similar" in capsys.readouterr().err


@pytest.mark.slow
def test_the_steps_of_invariance_are_printed_and_written(capsys, tmp_path):
    main(["invariance", *GROUPS, "--steps", "metric", "scalar", "--texts", "--table", str(tmp_path / "steps.csv")])
    assert 'Try group_partial=["x3 ~1"' in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "steps.csv").step.tolist() == ["metric", "scalar"]
