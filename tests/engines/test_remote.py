import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from toy_program import CENTRE, PROGRAM, START, run

from semstan.engines.choice import stanli_engine
from semstan.engines.interface import EngineError
from semstan.engines.remote import RemoteEngine, _this_thread
from semstan.engines.stanli_engine import StanliEngine

FITS = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import semstan
{first}
rng = np.random.default_rng(0)
data = dict(zip("abcdef", rng.normal(size=(6, 200)) + rng.normal(size=(2, 200)).repeat(3, axis=0)))

def draws(seed):
    fit = semstan.fit("one =~ a + b + c; two =~ d + e + f", data, draws=200, seed=seed)
    return np.asarray(fit.draws("one ~~ two"))

with ThreadPoolExecutor(2) as pool:
    together = list(pool.map(draws, [1, 2]))
print(np.array_equal(together, [draws(1), draws(2)]))
"""


IN_ANOTHER_THREAD = "ThreadPoolExecutor(1).submit(__import__, 'stanli').result()"


@pytest.mark.parametrize(
    "first", [IN_ANOTHER_THREAD, *(pytest.param(first, marks=pytest.mark.slow) for first in ("import stanli", ""))]
)
def test_fits_in_threads_give_the_draws_of_the_main_thread(first):
    done = subprocess.run([sys.executable, "-c", FITS.format(first=first)], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr


def test_results_progress_and_errors_reach_the_caller():
    here, there, heard = StanliEngine(PROGRAM), RemoteEngine(PROGRAM), []
    np.testing.assert_array_equal(there.unconstrain(START), here.unconstrain(START))
    with pytest.raises(EngineError, match="M has shape"):
        there.unconstrain(START | {"M": CENTRE.T})
    np.testing.assert_array_equal(there.sample(run(), heard.append).variables["M"], here.sample(run()).variables["M"])
    assert sum(heard) == 2 * run().iterations


def test_ctrl_c_ends_the_child_and_the_next_fit_gets_another():
    def interrupt(_):
        raise KeyboardInterrupt

    engine = RemoteEngine(PROGRAM)
    pid = _this_thread.child._process.pid
    with pytest.raises(KeyboardInterrupt):
        engine.sample(run(draws=1, thin=10**8), interrupt)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert RemoteEngine(PROGRAM).dimension == engine.dimension


def test_the_child_ends_with_its_thread():
    with ThreadPoolExecutor(1) as pool:
        pid = pool.submit(lambda: stanli_engine(PROGRAM) and _this_thread.child._process.pid).result()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.parametrize(("first", "here"), [("import stanli", True), (IN_ANOTHER_THREAD, False)])
def test_stanli_that_others_loaded_runs_in_this_thread_only_if_there_was_no_other(first, here):
    lines = ["from concurrent.futures import ThreadPoolExecutor", first, "from semstan.engines import loading"]
    script = "; ".join([*lines, "print(loading.runs_in_this_thread())"])
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == f"{here}\n"
