import inspect
import os
import signal
import subprocess
import sys
from argparse import ArgumentParser
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest

import semstan
from semstan.cli import arguments, main
from semstan.options import Options

SCORES = str(Path(__file__).parents[1] / "examples" / "data" / "holzinger_swineford.csv")
MODEL = "textual =~ x4 + x5 + x6"
COMMAND = [sys.executable, "-m", "semstan"]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*words):
        try:
            status = main(words)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.setattr(semstan.Model, "sample", lambda *_, **__: pytest.fail("It should not have come to sampling."))


def test_every_keyword_of_python_has_its_option():
    parser = ArgumentParser()
    arguments.add_model(parser)
    arguments.add_sampling(parser)
    words = """m --identification effects --kind growth --orthogonal
        --group g --group-equal loadings --group-equal means
        --group-partial f=~x2 --group-similar intercepts=0.1 --cluster c --ordered u1 u2 --link logit --family k=poisson
        --prior f=~x2=normal(0,1) --priors b=gamma(1,2) --missing listwise --form conditional --no-orient
        --latent-covariance correlation --no-centred --chains 2 --draws 3 --warmup 4 --thin 5 --seed 6 --init f=~x2=-0.5
        --untuned --target-accept 0.9 --prior-only --no-progress --backend cmdstan --missing-codes -99 --auxiliary z
        --centre x=grand w=cluster --rotation varimax --cross-loadings 0.1 --residual-covariances 0.1
        --code mine.stan --weights w --strata s --psu p --classes 2 --class-varying residuals --class-equal intercepts
        --starts 5 --time day --time-step 2"""
    parsed = parser.parse_args(words.split())
    model, sampling = arguments.model_options(parsed), arguments.sampling_options(parsed)
    assert set(model) == {field.name for field in fields(Options)}
    assert set(sampling) == set(inspect.signature(semstan.Model.sample).parameters) - {"self"}
    assert model["priors"] == {"f=~x2": "normal(0,1)", "b": "gamma(1,2)"}
    assert model["centre"] == {"x": "grand", "w": "cluster"}
    assert (model["group_equal"], model["group_similar"]) == (["loadings", "means"], {"intercepts": 0.1})
    assert (model["orient"], sampling["progress"], sampling["inits"]) == (False, False, {"f=~x2": -0.5})
    assert arguments.model_options(parser.parse_args(["m", "--ordered"])) == {"ordered": True}


@pytest.mark.parametrize(
    ("words", "codes"),
    [
        ("-99 999 --missing-codes -9.5", [-99, 999, -9.5]),
        ("98,99", [98, 99]),
        ("[-99, 999]", [-99, 999]),
        ("[]", []),
        ("age=999 x1=-8,-9 income=none", {"age": [999], "x1": [-8, -9], "income": []}),
        ("none", []),
    ],
)
def test_missing_codes_are_given_for_all_columns_or_by_column(words, codes):
    parser = ArgumentParser()
    arguments.add_model(parser)
    parsed = parser.parse_intermixed_args(["m", "--missing-codes", *words.split(), "--orthogonal"])
    assert arguments.model_options(parsed) == {"missing_codes": codes, "orthogonal": True}


@pytest.mark.parametrize(("words", "named"), [("-99 age=999", "not both"), ("age=old", "'age=old' is not a number")])
def test_missing_codes_of_another_form_are_refused(cli, words, named):
    status, _, error = cli("code", MODEL, "--missing-codes", *words.split())
    assert status == 2 and named in error


def test_code_is_pythons_from_syntax_or_from_a_file(cli):
    Path("my~model.lav").write_text(MODEL)
    expected = semstan.stan_code(MODEL, SCORES, form="conditional").rstrip() + "\n"
    assert cli("code", MODEL, SCORES, "--form", "conditional") == (0, expected, "")
    assert cli("code", "my~model.lav", "--form", "conditional", SCORES) == (0, expected, "")


def test_code_without_data_imports_nothing_slow():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "code", MODEL], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "lark" in imported
    assert not imported & {"pandas", "scipy", "arviz", "arviz_stats", "matplotlib", "stanli", "cmdstanpy"}


def test_code_exports_for_cmdstan(cli):
    status, program, _ = cli("code", MODEL, SCORES, "--export", "run")
    assert (status, Path("run/model.stan").read_text().strip()) == (0, program.strip())


def test_fit_prints_the_summary_and_writes_pythons_results(cli):
    files = ("--save", "fit.nc", "--estimates", "table.csv", "--report", "page.html", "--export", "run")
    status, out, err = cli("fit", MODEL, SCORES, "--seed", "1", "--standardized", *files)
    expected = semstan.fit(MODEL, SCORES, seed=1).estimates(standardized=True)["mean"].to_numpy()
    assert (status, err) == (0, "")
    assert "textual =~ x5" in out
    assert f"{expected[1]:.3f}" in out.partition("Standardized Solution")[2]
    assert pd.read_csv("table.csv")["std_mean"].to_numpy() == pytest.approx(expected)
    assert semstan.load("fit.nc").estimates(standardized=True)["mean"].to_numpy() == pytest.approx(expected)
    assert "textual" in Path("page.html").read_text()
    assert Path("run/data.json").exists()


def test_several_files_are_pooled_as_imputations(cli):
    for shift in (0, 2):
        pd.read_csv(SCORES).eval(f"x4 = x4 + {shift}").to_csv(f"{shift}.csv", index=False)
    assert cli("fit", "x4 ~ 1", "0.csv", "2.csv", "--seed", "1", "--estimates", "table.csv")[0] == 0
    pooled = pd.read_csv("table.csv").set_index("op").loc["~1", "mean"]
    assert pooled == pytest.approx(pd.read_csv(SCORES)["x4"].mean() + 1, abs=0.02)


def test_a_fit_that_did_not_converge_is_printed_and_has_its_own_status(cli):
    status, out, err = cli("fit", MODEL, SCORES, "--seed", "1", "--draws", "4")
    assert status == 3
    assert "textual =~ x5" in out
    assert "not converged" in err


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["fit", "f =~ x1 + x2 + xx3", SCORES], "Did you mean x3"),
        (["fit", "absent.lav", SCORES], "absent.lav"),
        (["fit", MODEL, "absent.csv"], "absent.csv"),
        (["fit", MODEL, SCORES, "--report", "absent/page.html"], "--report cannot write to absent/page.html"),
        (["fit", MODEL, SCORES, "--save", "."], "--save cannot write"),
        (["fit", MODEL, SCORES, "--save", "a.csv", "--estimates", "./a.csv"], "would overwrite the file of --save"),
        (["fit", MODEL, SCORES, "--estimates", "table.doc"], "xlsx"),
        (["fit", MODEL, SCORES, "--prob", "95"], "prob"),
        (["fit", MODEL, SCORES, "--export", f"{SCORES}/run"], "Cannot export"),
        (["code", MODEL, "--identification", "standardised"], "Did you mean standardized"),
        (["code", MODEL, "--export", "run"], "name a data file"),
    ],
)
def test_a_mistake_is_named_before_any_sampling(cli, no_sampling, words, named):
    status, out, err = cli(*words)
    assert (status, out, os.listdir()) == (1, "", [])
    assert err.startswith("semstan: error: ")
    assert named in err


def test_the_data_file_is_never_overwritten(cli, no_sampling):
    Path("scores.csv").write_bytes(Path(SCORES).read_bytes())
    status, _, err = cli("fit", MODEL, "scores.csv", "--estimates", "./scores.csv")
    assert status == 1
    assert "would overwrite an input" in err


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([], "a first analysis"),
        (["fitt"], "Did you mean fit"),
        (["fit", MODEL], "DATA"),
        (["code", MODEL, "--prior", "f =~ x2"], "not of the form NAME=PRIOR"),
        (["code", MODEL, "--group-similar", "intercepts=small"], "not of the form CLASS=SD"),
        (["code", MODEL, "--family", "k=poisson", "--family", "k=student_t"], "k is given twice"),
    ],
)
def test_a_mistake_in_the_command_shows_the_usage(cli, words, named):
    status, _, err = cli(*words)
    assert status == 2
    assert "usage: semstan" in err
    assert named in err


def test_version_and_help(cli):
    assert cli("--version")[1].startswith(f"semstan {version('semstan')} ")
    for command in ("fit", "code"):
        status, out, _ = cli(command, "--help")
        assert status == 0
        assert f"examples:\n  semstan {command} " in out


def test_ctrl_c_ends_without_a_traceback(cli, monkeypatch):
    monkeypatch.setattr(semstan.Model, "sample", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    assert cli("fit", MODEL, SCORES) == (130, "", "\nsemstan: interrupted\n")


def test_a_closed_pipe_ends_quietly_and_the_files_are_still_written(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reading, writing = os.pipe()
    os.close(reading)
    words = ["fit", MODEL, SCORES, "--seed", "1", "--estimates", tmp_path / "table.csv"]
    done = subprocess.run([*COMMAND, *words], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")
    assert len(pd.read_csv(tmp_path / "table.csv")) == 11


@pytest.mark.slow
def test_effects_are_printed_at_the_values_given_and_checked_before_sampling(cli, monkeypatch):
    text, words = "x4 ~ x1*ageyr; x9 ~ x4", ("--centre", "x1", "ageyr=grand", "--effects", "x9")
    status, out, _ = cli("fit", text, SCORES, "--draws", "400", "--seed", "1", *words, "x1", "--at", "ageyr=-1,1")
    assert status == 0 and "Centred on the grand mean: x1 (4.93577), ageyr (12.9967)" in out
    assert "x1 -> x9 indirect via x4 ageyr = -1" in " ".join(out.split()) and "index for ageyr via x4" in out
    monkeypatch.setattr(semstan.Model, "sample", lambda *_, **__: pytest.fail("It should not have come to sampling."))
    assert "x2 is not a predictor" in cli("fit", text, SCORES, *words, "x2")[2]
