import json
import re
import subprocess
import sys

import numpy as np
import pytest
from densities import nearby_values, stan_log_likelihood, target_of
from zoo import SCALAR, ZOO, F, G, survey, zoo_arguments

import semstan
from semstan.ir.text import quoted

HOSTILE = [
    ["real", "target", "in", "N", "lambda", "Sigma"],
    ["x.1", "x_1", "x 1", "größe", "体重", "1st"],
    ["a */ } model { b", "c // d", "#include <e>", "f__", "g\\", "{{ 7 * 7 }}"],
    ["nu", "psi", "sum", "e", "stacked", "z"],
    ["a_lupdf", "b.lupmf", "c_lupdf_", "d_lpdf", "e_rng", "f_lp"],
]


def tuned_code(*arguments, **options):
    return semstan.Model(*arguments, **options)._problem.program.code


@pytest.mark.parametrize("form", ["marginal", "conditional"])
@pytest.mark.parametrize("names", HOSTILE)
def test_any_column_name_gives_the_same_density(names, form):
    plain = ["x1", "x2", "x3", "m1", "m2", "m3"]
    frame = survey(["x2"], clusters=8)[plain]
    odd = f"`model` =~ {' + '.join(map(quoted, names[:3]))}\n`é f` =~ {' + '.join(map(quoted, names[3:]))}"
    densities = []
    for model in (semstan.Model(F + G, frame, form=form), semstan.Model(odd, frame.set_axis(names, axis=1), form=form)):
        values = nearby_values(model, target_of(model))
        targets = (target_of(model, program=program) for program in (model._problem.program, model._problem.plain))
        densities.append(np.array([stan_log_likelihood(model, target, values) for target in targets]))
    assert densities[0] == pytest.approx(densities[1])
    assert re.sub("//.*", "", model.stan_code).isascii()


def test_a_group_or_label_cannot_leave_its_comment():
    frame = survey().assign(site=lambda d: d.site.replace("north", "a\n} target += 1; //"))
    code = semstan.stan_code('f =~ x1 + c(0.5, NA, NA)*x2 + label("*/ reject(1);")*x3', frame, group="site")
    assert not re.search(r"reject|target \+= 1", re.sub("//.*", "", code))


@pytest.mark.parametrize("form", ["marginal", "conditional"])
@pytest.mark.parametrize("options", [SCALAR, {"group": "site", "identification": "effects"}])
def test_forty_groups_give_a_tuned_program_no_longer_than_two(form, options):
    frame = survey(clusters=200)
    codes = [
        tuned_code(F + G + "g ~ age", frame.assign(site=frame.school % groups), **options, form=form)
        for groups in (2, 40)
    ]
    two, forty = (re.sub(r"\d+", "0", re.sub("//.*", "", code)).split() for code in codes)
    assert forty == two and codes[1].count("\n") <= codes[0].count("\n")


@pytest.mark.parametrize("name", ["mimic", "missing", "groups", "product", "graded", "latent_slope", "split_covariate"])
def test_other_data_give_the_same_tuned_program(name):
    text, frame, options = zoo_arguments(name)
    other = survey(ZOO[name][3], clusters=55, seed=5).assign(x2=lambda d: 100 * d.x2 + 500)
    assert tuned_code(text, frame, **options) == tuned_code(text, other, **options)


def test_code_needs_no_data():
    assert tuned_code(F + G + "g ~ age") == tuned_code(F + G + "g ~ age", survey())
    assert "g_on_age ~ normal(0, 5);" in semstan.stan_code(F + G + "g ~ age")


def test_a_fragment_is_printed_with_a_warning_but_not_fitted():
    assert "NOT IDENTIFIED" in semstan.stan_code("theta =~ x1 + x2")
    assert "NOT IDENTIFIED" not in semstan.stan_code(F)
    with pytest.raises(semstan.SemstanError, match="theta"):
        semstan.Model("theta =~ x1 + x2", survey())


def test_the_conditional_form_has_one_statement_for_each_equation():
    code = semstan.stan_code("theta =~ q1 + q2 + q3", form="conditional", identification="standardized")
    assert "for (i in 1:3) q[i] ~ normal(nu[i] + lambda[i] * theta, psi[i]);" in code
    assert "theta ~ normal(0, 1);" in code


def test_printing_code_imports_no_heavy_library():
    script = (
        "import sys, json, semstan; semstan.stan_code('f =~ a + b + c; y ~ f:f'); print(json.dumps([*sys.modules]))"
    )
    loaded = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert not {"pandas", "scipy", "stanli", "arviz_base", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("name", ["cfa", "random_intercept", "random_slope", "latent_slope", "between_product"])
def test_the_data_block_does_not_grow_with_rows(name):
    text, frame, options = zoo_arguments(name)
    once, tenfold = (semstan.Model(text, rows, **options) for rows in (frame, frame.loc[frame.index.repeat(10)]))
    sizes = [sum(map(np.size, target_of(model).data.values())) for model in (once, tenfold)]
    assert sizes[0] == sizes[1]
