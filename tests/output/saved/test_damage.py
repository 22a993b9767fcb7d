"""A damaged file is refused, or else opens as the fit that was saved."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from made_up_fits import SCHOOLS, made_up

import semstan
from semstan.ir.table import Node

FORMAT_1 = Path(__file__).with_name("format_1.nc")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    latents = {Node("f"): np.random.default_rng(0).normal(size=(4, 10, 40))}
    fit = made_up("f =~ x1 + a*x2 + x3\nb := 2*a", SCHOOLS[:40], sd=0.05, draws=10, posterior={"latents": latents})
    fit.save(path := tmp_path_factory.mktemp("saved") / "fit.nc")
    return path


def copied(file, folder):
    return Path(shutil.copy(file, folder / "copy.nc"))


def nudge(path, variable):
    with h5py.File(path, "r+") as file:
        values = file[variable][...]
        values.flat[-1] = np.nextafter(values.flat[-1], np.inf)
        file[variable][...] = values


@pytest.mark.parametrize("variable", ["semstan/array0", "posterior/b", "sample_stats/energy", "latents/f"])
def test_a_change_in_the_last_bit_of_one_number_is_noticed(original, tmp_path, variable):
    nudge(path := copied(original, tmp_path), variable)
    with pytest.raises(semstan.SemstanError, match=f"group {variable.split('/')[0]} does not match its checksum"):
        semstan.load(path)


@pytest.mark.parametrize(("old", "new"), [(b'"lhs":"f"', b'"lhs":"g"'), (b"f =~ x3", b"f =~ x4")])
def test_a_changed_name_is_noticed(original, tmp_path, old, new):
    content = original.read_bytes()
    place = content.rindex(old)
    (path := tmp_path / "fit.nc").write_bytes(content[:place] + new + content[place + len(old) :])
    with pytest.raises(semstan.SemstanError, match="damaged"):
        semstan.load(path)


def test_a_copy_by_xarray_with_one_more_group_opens(original, tmp_path):
    tree = xr.load_datatree(original, engine="h5netcdf")
    tree["log_likelihood"] = xr.Dataset({"y": ("row", [1.0])})
    tree.to_netcdf(tmp_path / "more.nc", engine="h5netcdf", encoding={"/latents": {"f": {"zlib": True}}})
    assert semstan.load(tmp_path / "more.nc").draws("b") == pytest.approx(tree["posterior"]["b"].values.ravel())


def test_format_1_notices_draws_that_differ_from_their_copy(tmp_path):
    nudge(path := copied(FORMAT_1, tmp_path), "posterior/loadings")
    with pytest.raises(semstan.SemstanError, match="parts disagree"):
        semstan.load(path)


@pytest.mark.slow
def test_a_file_on_which_hdf5_loops_for_ever_is_refused(tmp_path):
    content = bytearray(FORMAT_1.read_bytes())
    first_object = content.index(b"GCOL") + 16  # of a heap of strings, where an object of size 0 never ends
    content[first_object : first_object + 16] = bytes(16)
    (path := tmp_path / "fit.nc").write_bytes(content)
    with pytest.raises(semstan.SemstanError, match="damaged"):
        semstan.load(path)


@pytest.mark.slow
def test_damage_anywhere_is_refused_or_harmless(original, tmp_path):
    whole, fit, refused = original.read_bytes(), semstan.load(original), 0
    for place in np.linspace(0, len(whole) - 8, 30, dtype=int):
        (path := tmp_path / "fit.nc").write_bytes(whole[:place] + b"\x55" * 8 + whole[place + 8 :])
        try:
            again = semstan.load(path)
        except semstan.SemstanError:
            refused += 1
        else:
            assert again.summary() == fit.summary() and again.idata.identical(fit.idata)
    assert refused > 10
