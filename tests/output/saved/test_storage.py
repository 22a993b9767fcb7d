import datetime
import json
from dataclasses import fields
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up, noise

import semstan
from semstan.ir.table import Node
from semstan.output.saved.encoding import Encoding


def reloaded(fit, folder):
    fit.save(folder / "fit.nc")
    return semstan.load(folder / "fit.nc")


def assert_same(fit, again):
    for part in ("text", "spec", "options", "stan_code"):
        assert getattr(again.model, part) == getattr(fit.model, part)
    pd.testing.assert_frame_equal(again.model.priors, fit.model.priors)
    pd.testing.assert_frame_equal(again.estimates(True, mode=True), fit.estimates(True, mode=True))
    assert again.summary() == fit.summary() and again.idata.identical(fit.idata)
    for one, other in zip(fit.model.datasets, again.model.datasets, strict=True):
        assert_same_fields(one, other)


def assert_same_fields(one, other):
    for field in fields(one):
        before, after = getattr(one, field.name), getattr(other, field.name)
        if field.name == "clusters":
            for pair in zip(before, after, strict=True):
                assert_same_fields(*pair)
        else:
            (pd.testing.assert_index_equal if isinstance(before, pd.Index) else np.testing.assert_equal)(before, after)


def test_a_two_level_fit_with_groups_missing_values_and_latents_comes_back_whole(tmp_path):
    data = noise(["y1", "y2", "a/b", "x"]).assign(c=lambda frame: "école " + frame.c.astype(str))
    data.index = pd.MultiIndex.from_product([range(60), ["p", "q"]], names=["person", "wave"])
    data.iloc[:3, 3] = np.nan
    text = """level: within
        f =~ y1 + k*y2 + prior("normal(1, 2)")*`a/b`
        f ~ rv("s")*x
        level: between
        y1 ~~ y2 + `a/b`
        `k/2` := k / 2"""
    latents = {Node("f"): np.ones((4, 10, 120)), Node("s", 2): np.zeros((4, 10, 12))}
    fit = made_up(text, data, sd=0.01, draws=10, posterior={"latents": latents}, cluster="c", group="g")
    again = reloaded(fit, tmp_path)
    assert_same(fit, again)
    np.testing.assert_equal(again.posterior.latents, latents)


def test_imputed_ordinal_frames_come_back_whole(tmp_path):
    def frame(seed):
        data = noise("u v w", seed=seed)
        return data.assign(u=pd.cut(data.u, [-9, 0, 1, 9], labels=["low", "mid", "high"]), v=data.v > 0)

    fit = made_up("f =~ u + v + w\nf ~ g", [frame(1), frame(2)], sd=0.01, draws=10, priors={"loadings": "normal(0, 2)"})
    assert_same(fit, reloaded(fit, tmp_path))


def test_moments_come_back_as_moments(tmp_path):
    fit = made_up("y ~ x", semstan.Moments([[1], [0.3, 2]], n=50, names=["x", "y"]), posterior={"prior_only": True})
    again = reloaded(fit, tmp_path)
    assert_same(fit, again)
    assert again.model.dataset.from_moments and list(again.idata.children) == ["prior", "sample_stats"]


def test_arviz_reads_the_draws_under_the_users_names(tmp_path):
    import arviz_stats

    fit = made_up("visual =~ x1 + a*x2 + x3\ndouble := 2*a", SCHOOLS, sd=0.05)
    fit.save(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as tree:  # what arviz.from_netcdf is
        table = arviz_stats.summary(tree, round_to="none")
        assert not tree["sample_stats"]["diverging"].any()
    assert len(table) == 10
    assert table.loc["loadings[visual =~ x2]", "mean"] == pytest.approx(fit.draws("a").mean())
    assert table.loc["double", "ess_bulk"] == pytest.approx(fit.estimates().ess_bulk.iloc[-1], rel=0.01)


DAYS = pd.DatetimeIndex(["2020-03-28", "2020-03-29", "2020-04-30"], name="day")
ODD = [1, "1", (2, None), None, datetime.date(2020, 1, 2), Decimal("1.10"), UUID(int=5), b"\0", 2**70, DAYS[0]]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(9, 0, -3, name=("a", 1)),
        pd.Index([2**63 + 1, 0], dtype="uint64"),
        pd.Index([0.1, np.nan]),
        pd.Index([True, False]),
        pd.Index(["007", "", None]),
        pd.Index([1, None], dtype="Int64"),
        pd.Index(ODD, tupleize_cols=False),
        pd.CategoricalIndex(["b", None], categories=["b", "a"], ordered=True),
        pd.MultiIndex.from_arrays([DAYS, ["a", "b", "a"]]),
        pd.interval_range(0, 3),
        DAYS.insert(0, pd.NaT),
        DAYS.tz_localize("Europe/Berlin"),
        DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=-3))),
        DAYS.to_period("M"),
        DAYS - DAYS[0],
    ],
    ids=lambda index: str(index.dtype),
)
def test_ids_keep_their_type(index):
    encoding = Encoding({})
    again = encoding.read(json.loads(json.dumps(encoding.write(index, pd.Index))), pd.Index)
    pd.testing.assert_index_equal(again, index)
    assert list(map(type, again)) == list(map(type, index))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "fit.nc").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(semstan.SemstanError, match="No space left"):
        made_up(TWO_FACTORS, SCHOOLS).save(tmp_path / "fit.nc")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_other_files_get_a_clear_error(tmp_path):
    made_up("x1 ~ x2", SCHOOLS).save(tmp_path / "fit.nc")
    whole = (tmp_path / "fit.nc").read_bytes()
    (tmp_path / "cut.nc").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.nc").write_text("x,y\n1,2\n")
    xr.Dataset({"a": ("b", [1])}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    xr.Dataset(attrs={"semstan_format": 99, "semstan_version": "9.0"}).to_netcdf(tmp_path / "new.nc", engine="h5netcdf")
    messages = {"cut": "damaged", "text": "not a fit", "foreign": "not one that", "new": "Upgrade", "none": "no file"}
    for name, message in messages.items():
        with pytest.raises(semstan.SemstanError, match=message):
            semstan.load(tmp_path / f"{name}.nc")
