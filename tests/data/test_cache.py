import json
import multiprocessing
import os
import pickle
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from support import run, start

from data import demo
from data.cache import FeatureCache, Features, LostInWorkerError, load_arrays
from data.clips import cached, read_clips
from data.rows import Row, UnusableClipError
from utils.errors import UserError
from utils.settings import CorpusSettings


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
            torch.rand(1)  # as building a network does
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
    assert fill(rows)[1] == "ad"


DAMAGES = {
    "deleted with its folder": lambda file: shutil.rmtree(file.parents[2]),
    "empty": lambda file: file.write_bytes(b""),
    "all zeros": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "zeros after the header": lambda file: file.write_bytes(file.read_bytes()[:-11] + bytes(11)),
    "one zero": lambda file: file.write_bytes(file.read_bytes()[:-1] + bytes(1)),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_rebuilt_as_it_is_read_and_training_draws_the_same(rows, fill, damage):
    entries, _ = fill(rows)
    file = Path(entries[0].file)
    whole = file.read_bytes()
    DAMAGES[damage](file)
    random_state = torch.get_rng_state()
    arrays = load_arrays(entries[0])
    assert {name: array.tobytes() for name, array in arrays.items()} == {"bytes": b"aaa"}
    assert torch.equal(torch.get_rng_state(), random_state)
    assert file.read_bytes() == whole
    assert fill(rows[:1])[1] == ""


def test_a_lost_file_is_served_even_if_it_cannot_be_stored(rows, fill, tmp_path):
    entries, _ = fill(rows)
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    assert load_arrays(entries[0])["bytes"].tobytes() == b"aaa"


def test_a_lost_file_is_not_rebuilt_from_another_recording(rows, fill, tmp_path):
    entries, _ = fill(rows)
    shutil.rmtree(tmp_path / "cache")
    rows[0].audio.write_text("longer")
    rows[1].audio.write_text("")
    with pytest.raises(UserError, match="/a changed during the run"):
        load_arrays(entries[0])
    with pytest.raises(UserError, match="/b, which cannot be read again: empty"):
        load_arrays(entries[1])


def test_a_worker_is_sent_no_function_and_leaves_the_damage_for_a_launch_to_find(rows, fill):
    entries, _ = fill(rows)
    DAMAGES["all zeros"](Path(entries[2].file))
    with pytest.raises(LostInWorkerError):
        load_arrays(pickle.loads(pickle.dumps(entries[2])))
    assert fill(rows)[1] == "c"


def test_zeros_in_an_index_cost_only_their_rows(rows, fill, tmp_path):
    fill(rows)
    (index,) = tmp_path.glob("cache/*/index.jsonl")
    _, first, second, *rest = index.read_bytes().split(b"\n")
    index.write_bytes(b"\n".join([first, bytes(len(second)), b"12", b"{}", *rest]))
    assert fill(rows)[1] == "b"


def test_arrays_of_any_layout_come_back_as_they_were(rows, tmp_path):
    table = np.arange(6, dtype=np.float16).reshape(2, 3)
    arrays = {"turned": table.T, "strided": table[0, ::2], "none": table[:0], "one": np.array(True)}
    cache = FeatureCache(tmp_path / "cache", "test", {})
    (entry,) = cache.fill(rows[:1], lambda _: Features({}, arrays))
    stored = load_arrays(pickle.loads(pickle.dumps(entry)))  # which cannot compute them again
    np.testing.assert_equal(stored, arrays)


def count_samples(clip):
    return Features({"samples": len(clip.audio())})


def test_the_demo_corpus_comes_back_sample_for_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "SENTENCES", demo.SENTENCES[:2])
    monkeypatch.setattr(demo, "english_sentences", list)
    config = CorpusSettings(dataset_params={"cache_dir": tmp_path / "cache"})
    clips = read_clips([Path("demo")], config, None).clips
    before = [clip.audio() for clip in clips]
    assert len(before) == 4

    shutil.rmtree(tmp_path / "cache")
    monkeypatch.setattr("utils.cores.usable_cores", lambda: 2)
    monkeypatch.setattr("utils.cores._CHUNK", 1)  # so that workers meet the loss first
    entries = cached(clips, "lengths", {}, count_samples, parallel=True)
    assert [entries[clip.row].facts["samples"] for clip in clips] == list(map(len, before))
    np.testing.assert_equal([clip.audio() for clip in clips], before)

    recording = clips[-1].row.audio
    whole = recording.read_bytes()
    DAMAGES["all zeros"](recording)
    demo.demo_corpus(tmp_path / "cache")
    assert recording.read_bytes() == whole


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
