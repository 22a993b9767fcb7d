"""Reading an export's draws back. The quick tests write CmdStan's files themselves."""

import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from editing import adding, line, replaced, robust, with_prior

import semstan
from semstan import SemstanError
from semstan.cli import main
from semstan.engines.interface import BoundProgram
from semstan.engines.stanli_engine import StanliEngine

MODEL = semstan.Model("y ~ b*x", line(), form="conditional")
HEADER = """# stan_version_major = 2
# method = sample (Default)
#     num_samples = 20
#     num_warmup = 3
#     save_warmup = true
#     thin = 1 (Default)
#     algorithm = hmc (Default)
#         engine = nuts (Default)
#   seed = 5
"""
FOOTER = "#  Elapsed Time: 0.1 seconds (Warm-up)\n#                0.25 seconds (Total)\n"


def run(folder, code=None):
    """Two chains of points at random, with their true log density and six digits."""
    if code:
        (folder / "model.stan").write_text(code)
    code, data = (folder / "model.stan").read_text(), json.loads((folder / "data.json").read_text())
    engine, tables = StanliEngine(BoundProgram(code, data, None)), []
    for chain in (1, 2):
        points = np.random.default_rng(chain).normal(0.3, 0.2, (23, engine.dimension))
        columns = {"lp__": [engine.log_density_gradient(point)[0] + 7 for point in points]}
        columns |= dict.fromkeys(["accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__"], 1)
        columns |= {"divergent__": 0, "energy__": points[:, 0]}
        for name, values in engine.constrain(points).items():
            for index in (index[::-1] for index in np.ndindex(values.shape[:0:-1])):
                columns[".".join([name, *(str(k + 1) for k in index)])] = values[:, *index]
        tables.append(pd.DataFrame(columns))
        (folder / f"draws_{chain}.csv").write_text(HEADER + tables[-1].to_csv(index=False, float_format="%g") + FOOTER)
    return pd.concat(table[3:] for table in tables)


@pytest.fixture
def folder(tmp_path):
    return MODEL.export(tmp_path / "run")


def test_the_printed_program_is_exported_and_its_draws_come_back(folder):
    assert (folder / "model.stan").read_text() == MODEL.stan_code
    written = run(folder)
    line().to_csv(folder / "notes.csv")
    fit = MODEL.read(folder)
    assert fit.draws("y ~~ y") == pytest.approx(written["sd_y"] ** 2, rel=1e-4)
    assert not fit.posterior.edited and "after 3 of warmup (cmdstan, seed 5, 0.5 s)" in fit.summary()


def test_a_survey_is_rescaled_when_it_is_read_and_its_program_says_so(tmp_path):
    data = line().assign(w=lambda frame: 1 + frame.index % 3, c=lambda frame: frame.index // 2)
    model = semstan.Model("y ~ b*x", data, weights="w", psu="c")
    assert "sampling design" in model.stan_code and "sampling design" not in MODEL.stan_code
    written = run(folder := model.export(tmp_path / "run"))
    fit = model.read(folder)
    assert fit.design_effects()["deff"].notna().all()
    assert fit.draws("b") != pytest.approx(written["b"], rel=0.01)
    assert np.sort(fit.posterior.unscaled[..., 0], axis=None) == pytest.approx(np.sort(written["b"]), rel=1e-4)


def test_an_edited_export_is_read_with_what_it_added_and_is_not_overwritten(folder):
    written = run(folder, robust(MODEL.stan_code))
    fit = MODEL.read(folder)
    assert fit.posterior.edited == "likelihood" and "student_t" in fit.stan_code
    assert fit.draws("long[3,2]") == pytest.approx(written["long.3.2"], rel=1e-4)
    with pytest.raises(SemstanError, match="was edited after its export"):
        MODEL.export(folder)


def test_data_may_be_added(folder):
    (path := folder / "data.json").write_text(json.dumps(json.loads(path.read_text()) | {"width": 0.5}))
    run(folder, adding(with_prior(MODEL.stan_code, "b", "normal(0, width)"), "data", "real width;"))
    assert MODEL.read(folder).posterior.edited == "priors"


def test_a_program_that_only_cmdstan_runs_is_read_unchecked(folder):
    run(folder, adding(MODEL.stan_code, "generated quantities", "matrix[2, 2] R = rep_matrix(b, 2, 2);"))
    (path := folder / "model.stan").write_text(replaced(path.read_text(), r"rep_matrix\(.*", "lkj_corr_rng(2, 1);"))
    fit = MODEL.read(folder)
    assert fit.posterior.edited == "likelihood" and fit.draws("R").shape == (40, 2, 2)
    assert "was not checked" in fit.summary()


def test_output_of_another_model_other_data_or_an_earlier_program_is_refused(folder):
    with pytest.raises(SemstanError, match="holds no draws"):
        MODEL.read(folder)
    run(folder)
    with pytest.raises(SemstanError, match="from another model"):
        semstan.Model("x ~ b*y", line(), form="conditional").read(folder)
    with pytest.raises(SemstanError, match="other data than this model's: its y differs"):
        semstan.Model("y ~ b*x", line().assign(y=lambda frame: frame.y + 0.01), form="conditional").read(folder)
    for code in (with_prior(MODEL.stan_code, "b", "normal(0, 0.3)"), robust(MODEL.stan_code)):
        (folder / "model.stan").write_text(code)
        with pytest.raises(SemstanError, match=r"draws_1.csv was not drawn from the model.stan"):
            MODEL.read(folder)


def test_unfinished_and_repeated_chains_are_refused(folder):
    run(folder)
    whole = (folder / "draws_1.csv").read_text()
    for text, message in {whole[:900]: "unfinished", whole: "the same draws"}.items():
        (folder / "draws_2.csv").write_text(text)
        with pytest.raises(SemstanError, match=message):
            MODEL.read(folder)


def test_the_command_reads_a_folder(folder, tmp_path, capsys):
    run(folder)
    line().to_csv(tmp_path / "line.csv", index=False)
    command = ["fit", "y ~ b*x", str(tmp_path / "line.csv"), "--form", "conditional", "--read", str(folder)]
    main(command)
    assert "2 chains of 20 draws" in capsys.readouterr().out
    assert main([*command, "--seed", "1"]) == 1 and "can't be combined with seed" in capsys.readouterr().err


@pytest.mark.cmdstan
def test_cmdstan_runs_an_edited_program_as_a_backend_and_from_an_export(tmp_path):
    code = robust(MODEL.stan_code)
    folder = MODEL.export(tmp_path, code)
    readme = (folder / "README.md").read_text()
    commands = "".join(re.findall(r"```sh\n(.*?)```", readme, re.DOTALL))
    subprocess.run(["sh", "-eu", "-c", commands], cwd=folder, check=True, capture_output=True)
    fits = [MODEL.read(folder), MODEL.sample(code=code, backend="cmdstan", seed=1)]
    subprocess.run(["sh", "-eu", "-c", re.search(r"(?s)for i in.*?done", readme)[0]], cwd=folder, check=True)
    expected = MODEL.sample(code=code, seed=1)
    for fit in (*fits, MODEL.read(folder)):
        assert fit.posterior.edited == "likelihood" and "was not checked" not in fit.summary()
        for name in ("b", "df", "ends[2]"):
            assert abs(fit.draws(name).mean() - expected.draws(name).mean()) < 0.2 * expected.draws(name).std()
