import subprocess
import sys

import pandas as pd

from pdo_fit.files import staged_folder, write_csv

TABLE = pd.DataFrame({"x": [1]})
WRITER = """
import sys
from pdo_fit.files import staged_folder

with staged_folder(sys.argv[1]) as scratch:
    (scratch / "half.csv").write_text("x")
    print(scratch.name, flush=True)
    input()
"""


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_writers_scratch_folder_stays_while_it_lives_and_goes_once_it_is_killed(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path], **pipes) as writer:
        scratch = tmp_path / writer.stdout.readline().strip()
        write_csv(TABLE, tmp_path / "table.csv")
        assert names(scratch) == ["half.csv"]
        writer.kill()
    assert names(scratch) == ["half.csv"]
    write_csv(TABLE, tmp_path / "table.csv")
    assert names(tmp_path) == ["table.csv"]


def test_a_scratch_folder_without_a_lock_goes_and_our_own_stays(tmp_path):
    (tmp_path / ".writing-k3j2_x8a").mkdir()
    (tmp_path / ".writing-k3j2_x8a/half.csv").write_text("x")
    with staged_folder(tmp_path) as scratch:
        write_csv(TABLE, scratch / "last.csv")
        write_csv(TABLE, tmp_path / "first.csv")
    assert names(tmp_path) == ["first.csv", "last.csv"]
