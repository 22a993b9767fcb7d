"""A run in plain CmdStan's terms: its input files and its arguments. The engine and the export share them."""

import json

import numpy as np

from semstan.engines.interface import BoundProgram, Run, StanValues

DATA_FILE = "data.json"
FULL_PRECISION = "sig_figs=17"


def as_json(values: StanValues) -> str:
    """A variable a line."""
    lines = (f"  {json.dumps(name)}: {json.dumps(np.asarray(value).tolist())}" for name, value in values.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def run_files(program: BoundProgram, run: Run) -> dict[str, str]:
    """The metric and each chain's start, by file name."""
    starts = {
        f"start_{chain}.json": as_json({name: start[name] for name in program.parameters or start if name in start})
        for chain, start in enumerate(run.starts, 1)
    }
    return {"metric.json": as_json({"inv_metric": run.inv_metric}), **starts}


def draws_file(chain: int) -> str:
    return f"draws_{chain}.csv"


def sample_arguments(run: Run, chain: int) -> list[list[str]]:
    """The arguments for a chain (counted from 1) in the folder of its files, grouped by subject, output last."""
    # A warmup that is all closing phase tunes the step size alone.
    windows = [] if run.adapt_metric else ["init_buffer=0", "window=0", f"term_buffer={run.warmup}"]
    kept = ["save_warmup=1"] if run.keep_warmup else []
    return [
        ["sample", f"num_warmup={run.warmup}", f"num_samples={run.draws * run.thin}", f"thin={run.thin}", *kept],
        ["adapt", f"engaged={int(run.warmup > 0)}", f"delta={run.target_accept}", *windows],
        ["algorithm=hmc", "engine=nuts", f"max_depth={run.max_depth}"],
        [f"metric={run.metric_name}", "metric_file=metric.json", f"stepsize={run.step_size}"],
        [f"id={chain}", f"init=start_{chain}.json", "data", f"file={DATA_FILE}", "random", f"seed={run.seed}"],
        ["output", f"file={draws_file(chain)}", FULL_PRECISION],
    ]
