import subprocess
import tempfile

import numpy as np
import pytest
from toy_program import PROGRAM, run

from semstan.engines.cmdstan_engine import CmdStanEngine
from semstan.engines.interface import EngineError

pytestmark = pytest.mark.cmdstan


def test_ctrl_c_leaves_no_process_and_no_file(tmp_path, monkeypatch):
    engine, processes = CmdStanEngine(PROGRAM), []

    class Recorded(subprocess.Popen):
        def __enter__(self):
            processes.append(self)
            return self

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        engine.sample(run(draws=1, thin=10**8), interrupt)
    assert {process.poll() is None for process in processes} == {False}
    assert not list(tmp_path.iterdir())


def test_a_point_of_the_wrong_size_is_an_error_not_a_rejection():
    with pytest.raises(EngineError, match="density"):
        CmdStanEngine(PROGRAM).log_density_gradient(np.zeros(3))
