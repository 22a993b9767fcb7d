import pytest

from semstan import SemstanError
from semstan.engines.choice import checked_backend


def test_a_misspelt_backend_gets_the_nearest_name():
    with pytest.raises(SemstanError, match="Did you mean cmdstan"):
        checked_backend("CmdStanPy")
