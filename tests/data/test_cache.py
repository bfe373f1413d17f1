import json
import multiprocessing
import os
import time

import numpy as np
import pytest
from support import run, start

from data.cache import FeatureCache, Features, load_arrays
from data.rows import Row, UnusableClipError
from utils.errors import UserError


@pytest.fixture
def rows(tmp_path):
    for name in "abcd":
        (tmp_path / name).write_text(name * 3)
    return [Row(name, tmp_path / name, "text", tmp_path, 1) for name in "abcd"]


@pytest.fixture
def fill(tmp_path):
    def fill(rows, stop_at=None, **settings):
        """The entries, and the ids that had to be computed."""
        computed = []

        def compute(row):
            if row.id == stop_at:
                raise KeyboardInterrupt
            computed.append(row.id)
            content = row.audio.read_bytes()
            if not content:
                raise UnusableClipError("empty")
            return Features({"size": len(content)}, {"bytes": np.frombuffer(content, np.uint8)})

        cache = FeatureCache(tmp_path / "cache", "test", settings)
        entries = cache.fill(rows, compute, parallel=False)
        return entries, "".join(computed)

    return fill


def test_only_what_changed_is_computed_again(rows, fill):
    entries, computed = fill(rows)
    assert computed == "abcd"
    assert fill(rows) == (entries, "")

    before = rows[1].audio.stat()
    rows[1].audio.write_text("xyz")
    os.utime(rows[1].audio, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` does
    rows[2] = Row("c", rows[2].audio, "mended", rows[2].source, 1)
    entries, computed = fill(rows)
    assert computed == "bc"
    assert load_arrays(entries[1])["bytes"].tobytes() == b"xyz"
    assert fill(rows, rate=2)[1] == "abcd"


def test_interrupted_work_is_kept_even_with_a_torn_index(rows, fill, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fill(rows[:3], stop_at="c")
    (index,) = tmp_path.glob("cache/*/index.jsonl")
    index.write_bytes(index.read_bytes()[:-9])
    assert fill(rows)[1] == "bcd"
    assert fill(rows)[1] == ""


def test_lost_or_truncated_arrays_are_rebuilt(rows, fill):
    entries, _ = fill(rows)
    os.remove(entries[0].file)
    os.truncate(entries[3].file, 5)
    with pytest.raises(UserError, match="Run the command again"):
        load_arrays(entries[0])
    assert fill(rows)[1] == "ad"


def test_one_unusable_row_does_not_stop_the_others(rows, fill):
    rows[0].audio.write_text("")
    entries, _ = fill(rows)
    assert str(entries[0]) == "empty"
    assert [entry.facts for entry in entries[1:]] == [{"size": 3}] * 3


SLOW_FILL = """
import multiprocessing, os, sys, time
from pathlib import Path
sys.path.insert(0, os.getcwd())
import utils.cores
from data.cache import FeatureCache, Features
from data.rows import Row

def compute(row):
    time.sleep(float(sys.argv[2]))
    return Features({"id": row.id, "process": os.getpid()})

if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[1])
    utils.cores.usable_cores = lambda: 2
    here = Path(__file__)
    rows = [Row(str(n), here, str(n), here, n) for n in range(300)]
    entries = FeatureCache(here.parent, "test", {}).fill(rows, compute)
    assert [entry.facts["id"] for entry in entries] == [row.id for row in rows]
"""


def test_workers_share_the_rows_end_with_their_parent_and_also_spawn(tmp_path):
    def finished():
        indices = tmp_path.glob("test-*/index.jsonl")
        lines = [line for index in indices for line in index.read_text().split("\n")]
        return [json.loads(line)["facts"] for line in lines if line.endswith("}}")]

    (tmp_path / "fill.py").write_text(SLOW_FILL)
    with start(tmp_path / "fill.py", multiprocessing.get_start_method(), 0.1) as parent:
        while len({facts["process"] for facts in finished()}) < 2:
            assert parent.poll() is None, parent.communicate()[0]
            time.sleep(0.05)
        parent.kill()
        parent.communicate(timeout=30)  # returns once the workers have closed its output too
    assert len(finished()) < 300
    run(tmp_path / "fill.py", "spawn", 0)
    assert sorted(int(facts["id"]) for facts in finished()) == list(range(300))
