"""The examples that come with the package."""

import argparse
import json
import re
from pathlib import Path

import pandas as pd
import pytest

import semstan
from semstan.cli import fit, main
from semstan.cli.arguments import model_options


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", semstan.example())
def test_the_printed_command_has_the_example_s_model_data_and_options(name, capsys, tmp_path):
    assert main(["example", name]) == 0
    words = capsys.readouterr().out.split()
    parser = argparse.ArgumentParser()
    fit.add_arguments(parser)
    arguments, example = parser.parse_args(words[2:]), semstan.example(name)
    assert words[:2] == ["semstan", "fit"]
    assert model_options(arguments) == example.options
    assert (tmp_path / arguments.model).read_text().endswith(f"The data are simulated.\n{example.text}")
    pd.testing.assert_frame_equal(
        pd.read_csv(*arguments.data), example.data, check_dtype=False, check_categorical=False
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", semstan.example())
def test_an_example_converges_near_its_true_values(name):
    example = semstan.example(name)
    fitted, truth = example.fit(seed=1), example.data.attrs["values"]
    assert fitted.diagnostics.converged, fitted.diagnostics
    if name == "smooth":  # Its population is a cubic, whose coefficients the spline doesn't have.
        curve = fitted.smooth(at=[1, 4, 7])["mean"].to_numpy()
        assert curve == pytest.approx([2.93, 4.78, 4.96], abs=0.4)
        return
    for parameter in truth.keys() & set(fitted.model.priors["parameter"]):
        draws = fitted.draws(parameter)
        assert abs(draws.mean() - truth[parameter]) < 4 * draws.std(), parameter


def test_options_add_to_the_example_s_own_or_replace_them():
    options = semstan.example("groups").model(group_equal=["loadings"], form="conditional").options
    assert (options.group, list(options.group_equal), options.form) == ("school", ["loadings"], "conditional")


def test_changing_an_example_leaves_the_next_one_alone():
    changed = semstan.example("growth")
    changed.data["t1"] = 0
    changed.options.clear()
    assert semstan.example("growth").data["t1"].all()
    assert "Options: kind='growth'" in repr(semstan.example("growth"))


def test_the_list_and_the_nearest_name(capsys):
    assert main(["example"]) == 0
    assert capsys.readouterr().out.startswith("regression  ")
    with pytest.raises(semstan.SemstanError, match="Did you mean random_slope"):
        semstan.example("random slopes")
    with pytest.raises(semstan.SemstanError, match="There are regression, path"):
        semstan.example(3)


@pytest.mark.parametrize("taken", ["path.lav", "path.csv"])
def test_nothing_is_written_if_a_file_is_in_the_way(taken, tmp_path, capsys):
    (tmp_path / taken).write_text("mine")
    assert main(["example", "path"]) == 1
    assert f"would overwrite {tmp_path / taken}" in capsys.readouterr().err
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {taken: "mine"}


def test_writing_again_restores_a_deleted_file(tmp_path):
    model, data = semstan.example("path").write(tmp_path / "new" / "folder")
    data.unlink()
    assert semstan.example("path").write(model.parent) == (model, data)
    assert data.exists()
    with pytest.raises(semstan.SemstanError, match="Can't write the example"):
        semstan.example("path").write(data)


def test_the_stored_notebook_is_executed_small_and_free_of_local_paths():
    stored = (Path(__file__).parents[1] / "examples" / "course.ipynb").read_text("utf-8")
    counts = [cell["execution_count"] for cell in json.loads(stored)["cells"] if cell["cell_type"] == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert len(stored) < 600_000
    assert not re.search(r"[\s\"'](/tmp|/home|/Users|/work|/root)/|site-packages", stored)


def test_the_readme_shows_the_program_that_its_python_prints(capsys):
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    python, stan = (re.search(rf"```{language}\n(.*?)```", readme, re.DOTALL)[1] for language in ("python", "stan"))
    exec(python.partition("fit = ")[0], {})
    assert capsys.readouterr().out.strip() == stan.strip(), "Run python docs/pictures/make.py"
