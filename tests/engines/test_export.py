import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from toy_program import CENTRE, CODE, PROGRAM, START, run

from semstan import SemstanError
from semstan.engines.cmdstan_engine import CmdStanEngine
from semstan.engines.export import export


def test_program_data_starts_and_metric_are_written_exactly(tmp_path):
    starts = [START | {"s": 1 / 3}, START | {"doubled": CENTRE.T}]
    folder = export(tmp_path / "new" / "place", PROGRAM, run(starts=starts))
    written = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    assert (folder / "model.stan").read_text() == CODE
    assert written["data"]["centre"] == [[0, 10, 20], [30, 40, 50]]
    assert written["start_1"]["s"] == 1 / 3
    assert set(written["start_2"]) == {"M", "v", "s"}
    assert written["metric"]["inv_metric"] == np.eye(13).tolist()


def test_an_earlier_export_is_replaced_and_other_files_stay(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    export(tmp_path, PROGRAM, run(seed=1))
    export(tmp_path, PROGRAM, run(seed=2))
    assert "seed=2" in (tmp_path / "README.md").read_text()
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["README.md", "data.json", "model.stan"])
def test_a_file_of_the_users_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(SemstanError, match=f"would overwrite {name}"):
        export(tmp_path, PROGRAM, run())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_file_in_the_folders_place_is_reported(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(SemstanError, match="Cannot export"):
        export(tmp_path / "out", PROGRAM, run())


@pytest.mark.cmdstan
def test_the_readmes_commands_reproduce_the_run_in_a_folder_of_any_name(tmp_path):
    folder = export(tmp_path / "Zoë's study $1 (final)", PROGRAM, run())
    commands = "".join(re.findall(r"```sh\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL))
    subprocess.run(["sh", "-eu", "-c", commands], cwd=folder, check=True, capture_output=True)
    by_hand = pd.read_csv(folder / "draws_2.csv", comment="#")
    np.testing.assert_array_equal(by_hand["M.2.1"], CmdStanEngine(PROGRAM).sample(run()).variables["M"][1, :, 1, 0])
