"""Edits of a printed program, as a student would make them."""

import re

import numpy as np
import pandas as pd

QUICK = {"chains": 2, "draws": 100, "seed": 1, "progress": False}


def line(rows=40):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": 1 + 0.5 * x + rng.normal(size=rows)}, index=np.arange(rows) + 100)


def replaced(code, pattern, new):
    edited, count = re.subn(pattern, new, code, count=1, flags=re.MULTILINE)
    assert count, f"{pattern} is not in\n{code}"
    return edited


def with_prior(code, name, prior):
    return replaced(code, rf"^  {name} ~ .*?;", f"  {name} ~ {prior};")


def adding(code, block, text):
    """With text at the end of a block, which is made if need be."""
    if not re.search(rf"^{block} {{", code, re.MULTILINE):
        if block == "generated quantities":
            return f"{code}{block} {{\n  {text}\n}}\n"
        return replaced(code, "^model {", f"{block} {{\n  {text}\n}}\nmodel {{")
    return replaced(code, rf"(?s)(^{block} {{.*?)^}}", lambda found: f"{found[1]}  {text}\n}}")


def robust(code):
    """The regression with Student's t for its likelihood, and all that one might ask of it."""
    code = adding(replaced(code, r"\by ~ normal\(", "y ~ student_t(df, "), "parameters", "real<lower=1> df;")
    return adding(
        adding(code, "model", "df ~ gamma(2, 0.1);"),
        "generated quantities",
        """vector[2] ends = [intercept_y - b, intercept_y + b]';
  real y_new = student_t_rng(df, intercept_y, sd_y);
  matrix[N, 2] long = rep_matrix(b * x, 2);
  vector[N] log_lik;
  for (n in 1:N) log_lik[n] = student_t_lpdf(y[n] | df, intercept_y + b * x[n], sd_y);""",
    )
