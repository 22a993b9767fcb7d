"""The conditional program asks the table for its levels. No text gives three yet, so the table is made by hand."""

from dataclasses import replace

import pandas as pd
from zoo import survey

import semstan
from semstan.data.dataset import Clusters
from semstan.data.rows import rows_by_group
from semstan.ir.variables import Level
from semstan.options import Options
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure
from semstan.stan.expressions import expression
from semstan.stan.likelihoods.choice import likelihood_of


def test_rows_in_schools_in_districts(monkeypatch):
    monkeypatch.setattr("semstan.planning.structure.require_supported", lambda spec: None)
    two = semstan.Model("level: 1\ny1 ~ z\nlevel: 2\ny1 ~~ y1", survey(clusters=6), cluster="school")
    variance = next(row for row in two.spec.rows if row.is_variance and row.level == 2)
    rows = [replace(row, level=3) if row.op == "~1" and row.level == 2 else row for row in two.spec.rows]
    rows.append(replace(variance, level=3, parameter=max(two.spec.holders) + 1))
    clusters = Level(outcomes=("y1",), name="school", parent=3), Level(outcomes=("y1",), name="district")
    spec = replace(two.spec, rows=tuple(rows), levels=(two.spec.level(1), *clusters))
    districts = Clusters(two.dataset.unit(2) // 2, pd.RangeIndex(3))
    dataset = replace(two.dataset, clusters=(*two.dataset.clusters, districts))

    likelihood = likelihood_of(Plan("conditional", ""), Structure(spec), Options(form="conditional"))
    statements = likelihood.code.block("model").printed({})
    assert "y1 ~ normal(beta[1] * z + y1_school[cluster] + y1_district[cluster_3], psi[1]);" in statements
    assert sorted(definition.printed({}) for definition in likelihood.derived) == [
        "vector[J] y1_school = psi[2] * y1_school_z;",
        "vector[J_3] y1_district = nu[1] + psi[3] * y1_district_z;",
    ]
    (rows,) = rows_by_group(spec, dataset)
    data = {expression(name).text: value for name, value in likelihood.data(rows, None, 0).items()}
    assert data.keys() == {variable.name.text for variable in likelihood.code.block("data").variables}
    assert (data["J"], data["J_3"], list(data["cluster_3_of_2"])) == (6, 3, [1, 1, 2, 2, 3, 3])
    assert (data["cluster_3"] == data["cluster_3_of_2"][data["cluster"] - 1]).all()
