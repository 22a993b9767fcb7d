import pytest
import xarray as xr

from semstan.cli import main

DATA = "examples/data/holzinger_swineford.csv"


def test_a_default_prior_is_refused_before_sampling(capsys):
    assert main(["fit", "x1 ~ b*x3", DATA, "--bayes-factor", "b == 0"]) == 1
    printed = capsys.readouterr()
    assert "needs your own prior for b" in printed.err and not printed.out


@pytest.mark.slow
def test_the_options_print_and_write_their_answers(tmp_path, capsys):
    saved, tree = str(tmp_path / "null.nc"), str(tmp_path / "arviz.nc")
    main(["fit", "x1 ~ x2", DATA, "--seed", "1", "--save", saved])
    asked = ["--bayes-factor", "b == 0", "--marginal-likelihood", "--against", saved, "--arviz", tree]
    main(["fit", "x1 ~ x2 + b*x3", DATA, "--seed", "1", "--prior", "b=normal(0, 0.5)", *asked])
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("against b == 0", "Log marginal likelihood", "for this model"))
    with xr.open_datatree(tree, engine="h5netcdf") as opened:
        assert {"log_likelihood", "log_prior"} <= set(opened.children)
