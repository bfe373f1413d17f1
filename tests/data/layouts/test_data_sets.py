"""Parquet files, data sets on the hub, and Piper Recording Studio's folders."""

import io
import json
import shutil

import numpy as np
import pytest
import soundfile
from media import encode
from mock_hub import serving
from support import RATE, fails, prepare, read_lines, spoken, succeeds, train, write_corpus

from data.demo import SENTENCES
from data.layouts.detect import read_corpus
from utils.settings import DatasetSettings

pyarrow = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")


def write_table(path, numbers, **changes):
    def encoded(number):
        file = io.BytesIO()
        soundfile.write(file, spoken(SENTENCES[number]), RATE, format="FLAC")
        return {"bytes": file.getvalue(), "path": "/home/ann/../take.flac" if number else None}

    columns = {
        "audio": [encoded(number) for number in numbers],
        "path": ["/another/machine.flac"] * len(numbers),
        "sentence": [SENTENCES[number] for number in numbers],
        "speaker_id": [number % 2 for number in numbers],
        "embedding": [[0.5, 1.5]] * len(numbers),
    }
    features = {"speaker_id": {"_type": "ClassLabel", "names": ["ann", "bob"]}}
    notes = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pyarrow.table(columns | changes, metadata=notes), path)


@pytest.fixture
def data_set(tmp_path):
    write_table(tmp_path / "voices/data/train-00000-of-00002.parquet", [0, 1, 2])
    write_table(tmp_path / "voices/data/train-00001-of-00002.parquet", [3, 4])
    return tmp_path / "voices"


def test_parquet_files_become_a_corpus_that_stands_alone(data_set, tmp_path):
    for _ in range(2):
        succeeds(prepare(data_set, "--out", tmp_path / "out"))
    shutil.rmtree(data_set)
    rows = read_lines(tmp_path / "out/manifest.jsonl")
    assert [row["text"] for row in rows] == list(SENTENCES[:5])
    assert [row["speaker"] for row in rows] == ["ann", "bob", "ann", "bob", "ann"]
    for row in rows:
        assert row["audio"].startswith(str(tmp_path / "out"))
        np.testing.assert_allclose(soundfile.read(row["audio"])[0], spoken(row["text"]), atol=1e-4)


def test_a_data_set_on_the_hub_trains_and_continues(data_set, tmp_path, monkeypatch):
    with serving(monkeypatch, tmp_path / "hub") as hub:
        hub.publish(data_set)
        address = "hf://datasets/me/voices"
        assert "2 speakers: ann, bob" in succeeds(train(address, tmp_path / "run", "max_steps=1"))
        assert "Resuming" in succeeds(train(address, tmp_path / "run", "max_steps=2"))
        assert "Kept 2 clips" in succeeds(
            prepare(f"{address}/data/*-00001-*", "--out", tmp_path / "a")
        )
        assert "does not exist" in fails(prepare(f"{address}/test", "--out", tmp_path / "b"))
        assert "hf://datasets/owner" in fails(prepare("hf://me/voices", "--out", tmp_path / "b"))


def test_a_folder_of_audio_on_the_hub_is_read_like_any(tmp_path, monkeypatch):
    with serving(monkeypatch, tmp_path / "hub") as hub:
        hub.publish(write_corpus(tmp_path / "corpus"))
        assert "Kept 3 clips" in succeeds(
            prepare("hf://datasets/me/voices", "--out", tmp_path / "a")
        )


def test_a_table_without_audio_or_its_end_is_named(tmp_path):
    table = tmp_path / "set/a.parquet"
    write_table(table, [0, 1], audio=["a.wav", "b.wav"])
    assert "one column of encoded audio" in fails(prepare(table, "--out", tmp_path / "out"))
    table.write_bytes(table.read_bytes()[:-9])
    assert "a.parquet is no whole Parquet file" in fails(prepare(table, "--out", tmp_path / "out"))


def test_a_recording_studios_groups_are_no_speakers_and_its_clicks_are_cut_off(tmp_path):
    click = np.random.default_rng(0).normal(0, 0.2, RATE // 30)
    wait = np.zeros(RATE // 2)
    places = [
        "user_1/en-US/0000000001_0300000050_General",
        "user_1/en-US/numbers",
        "user_2/en-US/numbers",
    ]
    for number, place in enumerate(places):
        take = np.r_[click, wait, wait, spoken(SENTENCES[number]), wait, click]
        file = encode(
            tmp_path / place / f"{number}.webm", take, RATE, "libopus", options={"live": "1"}
        )
        file.with_suffix(".txt").write_text(SENTENCES[number])
    rows = read_corpus(tmp_path, DatasetSettings())
    assert [row.speaker for row in rows] == ["user_1", "user_1", "user_2"]
    for row in rows:
        assert 0.7 < row.span[0] < 1.05
        assert row.span[1] == pytest.approx(1.1 + len(spoken(row.text)) / RATE, abs=0.25)
    for corpus in ("user_1", "user_1/en-US"):
        assert {row.speaker for row in read_corpus(tmp_path / corpus, DatasetSettings())} == {""}


@pytest.mark.parametrize(
    "before", ["/home/ann/data/wavs/", "C:\\Users\\Ann\\my voice\\", "/content/drive/take 1/"]
)
def test_another_machines_paths_find_their_audio_nearby(tmp_path, before):
    corpus = write_corpus(tmp_path / "corpus")
    lines = "".join(f"{before}clip{number}.wav|{SENTENCES[number]}\n" for number in range(3))
    (corpus / "filelists").mkdir()
    for listing in (corpus / "metadata.csv", corpus / "filelists/train.txt"):
        listing.write_text(lines)
        assert [row.audio for row in read_corpus(listing, DatasetSettings())] == sorted(
            corpus.glob("wavs/*")
        )
