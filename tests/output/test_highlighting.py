import io
import json
import pickle
import re
from xml.etree import ElementTree

import pytest
from made_up_fits import SCHOOLS, TWO_FACTORS, made_up

import semstan
from semstan.cli import main
from semstan.output.highlighting import StanCode, for_stream

CODE = StanCode('\ndata {\n  int<lower=1> N;  // </pre><script>"a" & $b$\n}\nmodel {\n  y ~ normal(0, 1); ¿\n}\n\n')


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def colour_is_wanted(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")


def test_it_is_a_string():
    text = str(CODE)
    assert type(text) is str and {text: 1}[CODE] and repr(CODE) == text
    assert pickle.loads(pickle.dumps(CODE)) == json.loads(json.dumps(CODE)) == text


def test_every_program_is_highlighted_even_after_an_edit():
    fit = made_up(TWO_FACTORS, SCHOOLS)
    edited = fit.model.stan_code.replace("normal", "cauchy", 1)
    assert edited == str(fit.model.stan_code).replace("normal", "cauchy", 1)
    for code in (semstan.stan_code("y ~ x"), fit.model.stan_code, fit.stan_code, edited):
        assert "<span" in code._repr_html_()


def test_html_adds_colour_and_changes_no_character():
    shown = ElementTree.fromstring(CODE._repr_html_())
    assert "".join(shown.itertext()) == CODE
    assert {"data", "int", "normal", "1"} <= {span.text for span in shown}


def test_only_a_terminal_gets_colour(monkeypatch):
    coloured = for_stream(CODE, Terminal())
    assert coloured != CODE == re.sub(r"\x1b\[\d+m", "", coloured) == for_stream(CODE, io.StringIO())
    monkeypatch.setenv("NO_COLOR", "1")
    assert for_stream(CODE, Terminal()) == CODE


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_the_command_asks_where_it_writes(monkeypatch, stream):
    monkeypatch.setattr("sys.stdout", out := stream())
    assert main(["code", "y ~ x"]) == 0
    assert ("\x1b[" in out.getvalue()) == out.isatty()
