import pyreadstat
import pytest
from made_up_fits import made_up, noise

import semstan
from semstan.output.labels import labels_for


@pytest.mark.parametrize(("suffix", "write"), [("sav", pyreadstat.write_sav), ("dta", pyreadstat.write_dta)])
def test_a_files_variable_labels_are_the_default(tmp_path, suffix, write):
    write(noise("x y"), path := tmp_path / f"data.{suffix}", column_labels={"x": "Age", "y": "Income"})
    datasets = made_up("y ~ x", path).fitted.datasets
    assert labels_for(None, datasets) == {"x": "Age", "y": "Income"}
    assert labels_for({"x": "Years", "y": ""}, datasets) == {"x": "Years"}


def test_a_file_has_a_name_and_a_label_on_each_line(tmp_path):
    (path := tmp_path / "labels.csv").write_text(
        'a,"Sad, or ""blue"""\n\nb;Calm, mostly\nc\tÄrger\nd, One, two\n', "utf-8"
    )
    assert labels_for(path) == {"a": 'Sad, or "blue"', "b": "Calm, mostly", "c": "Ärger", "d": "One, two"}
    path.write_text("a Sad")
    with pytest.raises(semstan.SemstanError, match="Line 1"):
        labels_for(path)


@pytest.mark.parametrize("labels", [["a"], {"a": 3}, "absent.csv"])
def test_other_labels_are_refused(labels):
    with pytest.raises(semstan.SemstanError):
        labels_for(labels)
