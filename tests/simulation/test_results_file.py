from pathlib import Path

import pytest

from semstan import SemstanError, study
from semstan.simulation.results_file import ResultsFile

STUDY = {"seed": 1, "model": "y ~ x", "sizes": (2, 3)}
RECORDS = [{"n": 10, "replication": number, "value": 0.1 * number} for number in (1, 2)]


@pytest.fixture
def path(tmp_path):
    results_file = ResultsFile(tmp_path / "study.jsonl")
    assert results_file.resume(STUDY) == []
    for record in RECORDS:
        results_file.add(record)
    return results_file.path


def test_a_last_write_cut_at_any_byte_is_dropped_and_can_be_made_again(path):
    whole = path.read_bytes()
    for cut in range(1, len(whole.splitlines()[-1]) + 2):
        path.write_bytes(whole[:-cut])
        results_file = ResultsFile(path)
        assert results_file.resume(STUDY) == RECORDS[:1]
        results_file.add(RECORDS[1])
        assert path.read_bytes() == whole


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"seed": 1', '"seed": 2') + "torn", "another study, which differs in its seed"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "format version 2"),
        (lambda text: text.replace('{"n"', "{n", 1), "Line 2 .* is damaged"),
        (lambda text: "x,y\n1,2", "not the results file"),
        (lambda text: "no line break", "not the results file"),
    ],
)
def test_a_file_that_is_not_this_studys_is_refused_and_left_alone(path, change, message):
    path.write_text(text := change(path.read_text()))
    with pytest.raises(SemstanError, match=message):
        ResultsFile(path).resume(STUDY)
    assert path.read_text() == text


def test_a_file_of_format_1_opens_in_a_later_release(tmp_path, monkeypatch):
    monkeypatch.setattr("semstan.simulation.experiment.version", lambda _: "9.0")
    (path := tmp_path / "study.jsonl").write_bytes(Path(__file__).with_name("format_1.jsonl").read_bytes())
    with pytest.warns(UserWarning, match=r"begun by semstan 0\.1\.0"):
        opened = study("y ~ 0.3*x", 30, replications=2, chains=1, draws=50, path=path)
    assert opened.estimates.query("parameter == 'y ~ x'")["mean"].tolist() == [0.5387855741930764, 0.47755546481294575]


@pytest.mark.slow
def test_a_study_that_0_2_0_began_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr("semstan.simulation.experiment.version", lambda _: "9.0")
    begun = Path(__file__).with_name("format_1_two_levels.jsonl").read_bytes()
    (path := tmp_path / "study.jsonl").write_bytes(begun)
    model = "level: 1\ny ~ 0.3*x\nlevel: 2\ny ~~ 0.5*y"
    options = {"cluster_size": 4, "missing_rate": 0.1, "priors": {"regressions": "normal(0, 2)"}, "path": path}
    options |= {"chains": 1, "draws": 50, "workers": 1}
    for kind in (None, "sem"):
        with pytest.warns(UserWarning, match=r"begun by semstan 0\.2\.0"):
            resumed = study(model, 10, replications=3, kind=kind, **options)
        assert path.read_bytes().startswith(begun) and len(path.read_bytes().splitlines()) == 4
        assert resumed.estimates.replication.unique().tolist() == [1, 2, 3]
    with pytest.raises(SemstanError, match="differs in its fit options"):
        study(model, 10, fit_options={"missing_codes": [-99]}, **options)
