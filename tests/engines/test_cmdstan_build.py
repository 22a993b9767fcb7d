"""The build cache, with a stand-in for the compiler."""

import time
from concurrent.futures import ThreadPoolExecutor

import cmdstanpy
import pytest

from semstan import SemstanError
from semstan.engines.cmdstan_build import executable


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "cmdstan"
    (home / "make").mkdir(parents=True)
    (home / "makefile").write_text("CMDSTAN_VERSION := 2.39.0\n")
    monkeypatch.setenv("CMDSTAN", str(home))
    monkeypatch.setenv("SEMSTAN_CACHE", str(tmp_path / "cache"))
    return home


@pytest.fixture
def builds(home, monkeypatch):
    sources = []

    def compile_slowly(source):
        sources.append(source.read_text())
        built = source.with_suffix("")
        built.write_text("half")
        time.sleep(0.02)
        if sources == ["interrupted"]:
            raise KeyboardInterrupt
        built.write_text(f"built from {sources[-1]}")
        return str(built)

    monkeypatch.setattr(cmdstanpy, "compile_stan_file", compile_slowly)
    return sources


def test_callers_at_the_same_moment_share_one_whole_build(builds):
    with ThreadPoolExecutor(4) as pool:
        contents = list(pool.map(lambda code: executable(code).read_text(), ["a"] * 4))
    assert contents == ["built from a"] * 4
    assert builds == ["a"]


def test_source_version_and_options_each_get_their_own_build(builds, home, monkeypatch):
    paths = {executable("a"), executable("a"), executable("b")}
    (home / "makefile").write_text("CMDSTAN_VERSION := 2.39.1\n")
    paths.add(executable("a"))
    (home / "make" / "local").write_text("O=1\n")
    paths.add(executable("a"))
    monkeypatch.setenv("CXXFLAGS", "-march=native")
    paths.add(executable("a"))
    assert len(paths) == len(builds) == 5


def test_an_interrupted_build_is_never_used(builds):
    with pytest.raises(KeyboardInterrupt):
        executable("interrupted")
    built = executable("interrupted")
    assert built.read_text() == "built from interrupted"
    assert not list(built.parent.glob("build-*"))


def test_a_missing_cmdstan_comes_with_instructions(home):
    (home / "makefile").unlink()
    with pytest.raises(SemstanError, match=r"(?s)none was found.*conda install.*install_cmdstan"):
        executable("a")


def test_an_old_cmdstan_is_named(home):
    (home / "makefile").write_text("CMDSTAN_VERSION := 2.9.0\n")
    with pytest.raises(SemstanError, match=r"2\.37 or later, but .* holds 2\.9"):
        executable("a")


def test_a_failed_build_is_explained_without_log_noise(home, caplog):
    with pytest.raises(SemstanError, match="could not compile"):
        executable("a")  # This makefile builds nothing.
    assert not caplog.records


def test_an_unusable_cache_names_the_remedy(home, monkeypatch):
    monkeypatch.setenv("SEMSTAN_CACHE", str(home / "makefile"))
    with pytest.raises(SemstanError, match="SEMSTAN_CACHE"):
        executable("a")
