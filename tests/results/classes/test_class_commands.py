"""Mixtures from the command line, on two classes that lie far apart."""

import numpy as np
import pandas as pd
import pytest

from semstan.cli import main

MODEL, SHORT = "class =~ y1 + y2", ["--chains", "2", "--draws", "200", "--seed", "1", "--no-progress"]
SECOND = np.arange(150) % 3 == 0


@pytest.fixture
def data(tmp_path):
    values = np.random.default_rng(0).normal(size=(150, 3)) + 6 * SECOND[:, None]
    pd.DataFrame(values, columns=["y1", "y2", "z"]).assign(k=SECOND + np.arange(150) % 2).to_csv(tmp_path / "d.csv")
    return str(tmp_path / "d.csv")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--distal", "z"], "--distal is for a model with --classes"),
        (["--classes", "2", "--distal", "zz"], "no column zz"),
        (["--classes", "2", "--plot-classes", "a.gif"], "ends in one of .svg"),
    ],
)
def test_mistakes_show_before_sampling(data, capsys, words, message):
    assert main(["fit", "y1 ~~ y2", data, *words]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_fit_writes_each_row_s_class_and_prints_distal_outcomes(data, tmp_path, capsys):
    files = ["--class-probabilities", str(tmp_path / "p.csv"), "--plot-classes", str(tmp_path / "p.svg")]
    main(["fit", MODEL, data, "--classes", "2", "--distal", "z", "--distal-categorical", "k", *files, *SHORT])
    table, printed = pd.read_csv(tmp_path / "p.csv"), capsys.readouterr().out
    assert table["data_row"].tolist() == list(range(1, 151)) and (table["likeliest"] == SECOND + 1).all()
    assert "Differences Between Classes" in printed and "k = 2" in printed and (tmp_path / "p.svg").stat().st_size


@pytest.mark.slow
def test_the_comparison_finds_two_classes_and_names_the_third(data, tmp_path, capsys):
    main(
        [
            "classes",
            MODEL,
            data,
            "--classes",
            "1",
            "2",
            "3",
            "--starts",
            "12",
            "--table",
            str(tmp_path / "t.csv"),
            *SHORT,
        ]
    )
    table, printed = pd.read_csv(tmp_path / "t.csv", index_col="classes"), capsys.readouterr().out
    assert table.loc[1, "elpd_diff"] < -50 and table.loc[2, "entropy"] > 0.95
    assert table.loc[2, "smallest"] == pytest.approx(1 / 3, abs=0.03) and table["surplus"].tolist()[:2] == [0, 0]
    assert "best ELPD are 2." in printed and "With 3 classes, class" in printed
