import matplotlib.pyplot as plt
import pytest

from semstan.output.plots.style import panels


@pytest.mark.parametrize(("backend", "stays"), [("module://matplotlib_inline.backend_inline", False), ("qtagg", True)])
def test_a_notebook_shows_a_figure_once_and_a_window_stays_open(backend, stays, monkeypatch):
    figure, _ = panels(1)
    monkeypatch.setattr(plt, "get_backend", lambda: backend)
    assert figure._repr_mimebundle_(include=None, exclude=None) == {}
    assert plt.fignum_exists(figure.number) == stays
    plt.close(figure)
