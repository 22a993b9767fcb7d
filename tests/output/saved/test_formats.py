"""Files from earlier releases must keep their meaning. Never write one again: add a file for each new format."""

from pathlib import Path

import numpy as np
import pytest

import semstan


def test_a_file_of_format_1_means_what_it_meant():
    fit = semstan.load(Path(__file__).with_name("format_1.nc"))
    assert fit.draws("ratio").mean() == pytest.approx(1.308266804)
    assert fit.draws("a") + fit.draws("b") == pytest.approx(2)
    assert fit.draws("f =~ u [treated]", standardized=True).mean() == pytest.approx(0.860892269)
    assert list(fit.icc()["median"]) == pytest.approx([0.184470301, 0.343252010])
    assert fit.model.n_parameters == 29 and fit.versions["semstan"] == "0.1.0"
    assert all(text in fit.summary() for text in ("16 clusters (school)", "2 missing values", "normal(1, 2)"))
    assert list(fit.item_curves("u", theta=[0]).category[:3]) == ["low", "mid", "high"]
    assert list(fit.scores(draws=20).index[:2]) == ["p0", "p1"]
    assert fit.scores(level="between", draws=20).index[0] == "école 0"


def test_a_file_of_0_2_0_with_imputed_frames_and_latents_comes_back_whole_and_saves_again(tmp_path):
    old = semstan.load(Path(__file__).with_name("format_1_imputed.nc"))
    old.save(tmp_path / "fit.nc")
    for fit in (old, semstan.load(tmp_path / "fit.nc")):
        assert fit.fitted.frames == 2 and fit.versions["semstan"] == "0.2.0"
        assert fit.draws("ratio").mean() == pytest.approx(-2.662889920)
        assert fit.draws("ratio") == pytest.approx(np.exp(fit.draws("b")) / -fit.draws("a"))
        assert fit.idata["latents"]["f"].mean() == pytest.approx(0.080339578)
        assert str(fit.model.dataset.index.tz) == "Europe/Berlin"
        assert all(text in fit.summary() for text in ("f =~ 1*x1 + a*x2 + x3", "normal(1, 2)", "exponential(1)"))


def test_a_file_of_format_2_keeps_its_basis_its_inequality_and_its_missing_categories():
    fit = semstan.load(Path(__file__).with_name("format_2.nc"))
    assert fit.versions["semstan"] == "0.3.0" and fit.model.n_parameters == 9
    assert fit.draws("ratio").mean() == pytest.approx(15.076448796)
    assert np.all(fit.draws("a") > fit.draws("b") ** 2)
    assert list(fit.icc()["median"]) == pytest.approx([0.163603], abs=1e-6)
    kept = ("of y + 38.9928 s", "missing by their code: 2 of y", "a logit model of sex", "normal(1, 18.3)[centred]")
    assert all(text in fit.summary() for text in kept)


@pytest.mark.slow
def test_a_file_of_format_3_keeps_its_edit_its_warmup_and_its_smooth():
    fit = semstan.load(Path(__file__).with_name("format_3.nc"))
    assert fit.versions["semstan"] == "0.4.0" and fit.posterior.edited == "priors"
    assert fit.draws("pair").mean(axis=0) == pytest.approx([1.29698794, -1.4205555])
    assert fit.draws("pair[2]") == pytest.approx(2 * fit.draws("b"))
    assert fit.idata["warmup_posterior"]["pair"].shape == (2, 10, 2)
    assert list(fit.inits.iloc[0]) == pytest.approx([1.794597789, 1.445133985])
    assert list(fit.smooth(at=[4])["mean"]) == pytest.approx([2.719414], abs=1e-6)
    assert {"flat", "multi_normal([1, 1], [[2, 1], [1, 2]])"} <= {str(row.prior) for row in fit.model.spec.rows}
    with pytest.raises(semstan.SemstanError, match="edited program"):
        fit.sensitivity()


@pytest.mark.slow
def test_files_of_format_4_keep_their_design_rotation_classes_and_moderators():
    survey, classes, moderated = (
        semstan.load(Path(__file__).with_name(f"format_4_{name}.nc")) for name in ("survey", "classes", "moderated")
    )
    assert survey.versions["semstan"] == "0.5.0" and survey.model.n_parameters == 25
    assert survey.draws("g =~ x4").mean() == pytest.approx(0.908965409)
    assert survey.design_effects()["deff"][0] == pytest.approx(1.603065, abs=1e-5)
    assert all(text in survey.summary() for text in ("oblique oblimin", "26 PSUs (p)", "ageyr (12.8259)"))
    assert list(classes.class_sizes()["mean"]) == pytest.approx([0.580668, 0.419332], abs=1e-6)
    assert classes.draws("x4 ~1 [class 2]").mean() == pytest.approx(2.184205634)
    assert moderated.draws("v :~ sex").mean() == pytest.approx(-0.2257648)
    assert moderated.draws("f =~ x2", standardized=True).mean() == pytest.approx(0.445835212)


@pytest.mark.slow
def test_files_of_format_5_keep_their_occasions_persons_and_levels():
    series, levels = (semstan.load(Path(__file__).with_name(f"format_5_{name}.nc")) for name in ("series", "levels"))
    assert series.versions["semstan"] == "0.6.0"
    assert series.draws("phi ~1").mean() == pytest.approx(0.244189138)
    assert series.random_coefficients(by_cluster=True)["mean"][0] == pytest.approx(0.278936, abs=1e-6)
    assert all(text in series.summary() for text in ("33 of 164", "spans 1 day", "repeat every 7 occasions"))
    assert str(series.forecast(1).index[0][1]) == "2024-03-23 00:00:00+01:00"
    assert levels.draws("y ~~ y [rater]").mean() == pytest.approx(0.175926615)
    assert list(levels.icc()["mean"]) == pytest.approx([0.259599, 0.253620, 0.055163], abs=1e-6)
    assert list(levels.scores(level="class").index[:2]) == ["1/1", "1/2"]
