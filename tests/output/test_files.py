import os
import subprocess
import sys

from semstan.output.files import UNFINISHED, replacing

KILLED = """
import os, signal, sys
from semstan.output.files import replacing
with replacing(sys.argv[1]) as scratch:
    scratch.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def write(path, text):
    with replacing(path) as scratch:
        scratch.write_text(text)


def test_a_killed_write_spares_the_old_file_and_the_next_write_clears_up(tmp_path):
    write(tmp_path / "fit.nc", "old")
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "fit.nc"]).returncode == -9
    assert (tmp_path / "fit.nc").read_text() == "old"
    assert len(os.listdir(tmp_path)) == 2 and not any(name.startswith(".") for name in os.listdir(tmp_path))
    write(tmp_path / "table.csv", "new")
    assert sorted(os.listdir(tmp_path)) == ["fit.nc", "table.csv"]


def test_a_write_in_progress_is_left_alone(tmp_path):
    with replacing(tmp_path / "fit.nc") as scratch:
        write(tmp_path / "fit.nc", "before any content")
        scratch.write_text("last")
        write(tmp_path / "fit.nc", "meanwhile")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["last"]


def test_what_another_machine_left_is_removed_once_it_is_old(tmp_path):
    (folder := tmp_path / f"{UNFINISHED}00000000-abcdefgh").mkdir()
    (folder / "content.nc").write_text("half")
    write(tmp_path / "fit.nc", "new")
    assert folder.exists()
    os.utime(folder, (0, 0))
    write(tmp_path / "fit.nc", "new")
    assert not folder.exists()
