import io
import json
import tarfile

import numpy as np
import pytest
import soundfile

from data.corpus_packing import PackableCorpus
from data.quality.checks import prepare_clips
from data.records import write_records
from utils.errors import UserError
from utils.outputs import OutputFolder
from utils.run.corpus_archives import unpack
from utils.settings import CorpusSettings

RATE = 22050
CONFIG = CorpusSettings()


def write_noise(path, seconds, channels=1, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(list(path.as_posix()[-12:].encode()))
    soundfile.write(path, random.uniform(-0.5, 0.5, (seconds * RATE, channels)), RATE, **options)
    return path


def write_list(path, records):
    path.write_text("".join(json.dumps({"text": "Hi.", **line}) + "\n" for line in records))
    return path


def packed_and_restored(corpora, folder):
    """Checks that the restored clips are the same, and returns the archive."""
    prepared = prepare_clips(corpora, CONFIG, None)
    assert not prepared.rejections
    write_records(OutputFolder(folder, "test"), "", prepared, CONFIG, None)
    PackableCorpus(folder / "manifest.jsonl", prepared.clips).pack(folder / "corpus.tar")
    unpack(folder / "corpus.tar", folder / "restored")
    restored = prepare_clips([folder / "restored/manifest.jsonl"], CONFIG, None).clips

    def described(clip):
        facts = clip.sound.facts
        row = clip.row
        return row.id, row.audio.stem, row.speaker, facts["content"], facts["recorded_seconds"]

    assert list(map(described, restored)) == list(map(described, prepared.clips))
    return folder / "corpus.tar"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("talk.wav", {"channels": 2}),
        ("talk.flac", {"subtype": "PCM_24"}),
        ("talk.wav", {"subtype": "FLOAT"}),
        ("talk.mp3", {}),
    ],
)
def test_only_the_used_seconds_of_a_recording_are_packed(tmp_path, name, options):
    write_noise(tmp_path / name, 6, **options)
    spans = [{"audio": name, "offset": start, "duration": 0.5} for start in (4.01, 0, 2.37)]
    packed_and_restored([write_list(tmp_path / "list.jsonl", spans)], tmp_path / "run")
    [recording] = (tmp_path / "run/restored/audio").iterdir()
    assert soundfile.info(recording).duration == pytest.approx(1.5, abs=0.001)


def test_an_archive_names_no_owner_and_no_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "quillfeather"))
    files = ["quillfeather/a/x/0.wav", "quillfeather/a/y/0.wav", "disk/b/1.wav"]
    lines = [{"audio": str(write_noise(tmp_path / file, 1))} for file in files]
    archive = packed_and_restored([write_list(tmp_path / "list.jsonl", lines)], tmp_path / "run")
    assert b"quillfeather" not in archive.read_bytes()
    with tarfile.open(archive) as tar:
        assert {(member.uname, member.gname, member.uid) for member in tar} == {("", "", 0)}


def test_an_archive_of_whole_recordings_restores_without_the_filters_of_newer_pythons(
    tmp_path, monkeypatch
):
    """Earlier releases packed in this way. Python 3.11.2's `extractall` takes no `filter`."""
    recording = write_noise(tmp_path / "talk.wav", 2)
    listing = write_list(tmp_path / "list", [{"audio": "audio/a/talk.wav", "offset": 1.5}])
    with tarfile.open(tmp_path / "old.tar", "w", dereference=True) as tar:
        tar.add(listing, "manifest.jsonl")
        tar.add(recording, "audio/a/talk.wav")
    monkeypatch.delattr(tarfile.TarFile, "extractall")
    unpack(tmp_path / "old.tar", tmp_path / "restored")
    [clip] = prepare_clips([tmp_path / "restored/manifest.jsonl"], CONFIG, None).clips
    assert clip.seconds == 0.5


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../outside", tarfile.REGTYPE),
        ("{}/outside", tarfile.REGTYPE),
        ("link", tarfile.SYMTYPE),
        ("link", tarfile.LNKTYPE),
    ],
)
def test_nothing_is_unpacked_outside_the_folder(tmp_path, name, kind):
    member = tarfile.TarInfo(name.format(tmp_path))
    member.type = kind
    member.linkname = "../outside"
    with tarfile.open(tmp_path / "bad.tar", "w") as tar:
        tar.addfile(member, io.BytesIO())
    with pytest.raises(UserError, match="no plain file inside"):
        unpack(tmp_path / "bad.tar", tmp_path / "restored")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.tar"]
