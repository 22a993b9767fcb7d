import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import semstan
from semstan.cli import main
from semstan.simulation.study import performance

# At n = 12 the top category is often not chosen, which fails a replication.
SPARSE = {"model": "u ~ 0.5*x; u | 0*t1 + 1.5*t2", "n": 12, "chains": 1, "draws": 50, "workers": 1}


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "results.jsonl"
    return semstan.study(**SPARSE, replications=6, seed=1, path=path), path


def test_performance_by_hand():
    each = pd.DataFrame({"estimate": [1.0, 2, 3, 6], "lower": [-1.0, 1, 2.5, 5], "upper": [3.0, 3, 4, 7]})
    each = each.assign(n=5, replication=range(4), converged=True, parameter="b", true=2.0, sd=0.5)
    row, sd = performance(each, []).iloc[0], np.sqrt(14 / 3)
    expected = {"bias": 1, "bias_mcse": sd / 2, "empirical_sd": sd, "rmse": np.sqrt(4.5), "width": 2.375}
    expected |= {"coverage": 0.5, "coverage_mcse": 0.25, "power": 0.75, "power_mcse": np.sqrt(3) / 8}
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert performance(each, ["b"])["power"].isna().all()
    assert performance(each.assign(true=np.nan), [])[["bias", "coverage"]].isna().all(axis=None)


def test_failed_replications_are_counted_and_explained(sparse):
    study, _ = sparse
    lacking = [study.data(number)["u"].nunique() < 3 for number in range(1, 7)]
    assert 0 < sum(lacking) < 6 and study.runs["error"].notna().tolist() == lacking
    assert study.convergence["failed"].item() == sum(lacking)
    assert set(study.performance()["replications"]) == {6 - sum(lacking)}
    assert "failed: u has no t2" in str(study)


def test_runs_too_short_to_converge_are_counted_and_can_be_left_out(sparse):
    study, _ = sparse
    assert study.convergence["converged"].item() == 0
    assert study.performance(converged_only=True).empty and "converged" in study.summary(converged_only=True)


def test_a_replication_can_be_fitted_again(sparse):
    study, _ = sparse
    row = study.estimates.iloc[0]
    assert study.refit(row["replication"]).draws(row["parameter"]).mean() == pytest.approx(row["mean"])


def test_an_interrupted_study_resumes_with_its_seed_and_keeps_what_it_has(sparse, tmp_path):
    study, path = sparse
    lines = path.read_bytes().splitlines(keepends=True)
    (cut := tmp_path / "cut.jsonl").write_bytes(b"".join(lines[:4]) + lines[4][:20])
    resumed = semstan.study(**SPARSE, replications=6, path=cut)
    assert resumed.estimates.equals(study.estimates) and resumed.runs[:3].equals(study.runs[:3])
    assert [json.loads(line)["replication"] for line in cut.read_text().splitlines()[1:]] == [1, 2, 3, 4, 5, 6]
    with pytest.raises(semstan.SemstanError, match="another study, which differs in its missing rates"):
        semstan.study(**SPARSE, missing_rate=0.1, path=cut)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"model": "f =~ 1*x1 + 0.5*x2"}, r"(?s)values freed.*fixed\(0.5\)"),
        ({"fitted": "y ~ z"}, "z is neither a column"),
        ({"chains": 0}, "chains must be"),
        ({"replications": 0}, "replications must be"),
        ({"prob": 95}, "prob must"),
        ({"worker": 2}, "no option called worker"),
        ({"dask": True}, "must be a Dask client"),
    ],
)
def test_mistakes_are_raised_before_anything_runs(keywords, message):
    with pytest.raises(semstan.SemstanError, match=message):
        semstan.study(**{"model": "y ~ 0.5*x", "n": 50, "seed": 1} | keywords)


def test_the_command_prints_and_writes_the_table(tmp_path, capsys):
    words = ["study", "y ~ c(0, 3)*c(a, b)*1; d := b - a", "--n", "10", "boys=10,girls=20", "--replications", "2"]
    assert main([*words, "--draws", "50", "--seed", "1", "--workers", "1", "--table", str(tmp_path / "t.csv")]) == 0
    assert "n = boys=10, girls=20" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "t.csv").query("parameter == 'd'")
    assert table[["true", "power"]].to_numpy().tolist() == [[3, 1], [3, 1]]


@pytest.mark.slow
def test_power_and_coverage_are_those_of_the_t_test():
    x = np.tile([-1.0, 1.0], 20)
    study = semstan.study("y ~ 0.3*x", covariates={"x": x}, replications=150, chains=1, draws=500, seed=1)
    row, critical = study.performance().iloc[0], stats.t.ppf(0.975, 38)
    assert abs(row["power"] - stats.nct.sf(critical, 38, 0.3 * np.sqrt(40))) < 3 * row["power_mcse"]
    assert abs(row["coverage"] - 0.95) < 0.055 and abs(row["bias"]) < 3 * row["bias_mcse"]
    assert abs(row["empirical_sd"] - 40**-0.5) < 3 * row["empirical_sd_mcse"]
