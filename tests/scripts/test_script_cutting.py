"""`prepare_data.py --script`, on real speech. It downloads whisper-base."""

import pytest
from common import real_rows
from read_aloud import clips_in, judged, write_reading
from support import fails, prepare, read_lines, succeeds, train, write_clip

from inference.read_aloud.features import Encoder
from inference.recognition import Recogniser


def test_a_reading_becomes_a_corpus_after_a_stop_and_grows_with_a_mended_script(
    speech, tmp_path, monkeypatch
):
    audio, script, out = tmp_path / "talk.m4a", tmp_path / "talk.txt", tmp_path / "out"
    rows = real_rows(speech / "cmu_arctic/cmu_us_bdl_arctic")[100:124]
    monkeypatch.setattr("read_aloud.SHARE", 0.12)
    takes = write_reading(rows, audio, script, seed=1)
    assert {"misread", "earlier"} <= {take.kind for take in takes}
    command = audio, "--script", script, "--out", out

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("data.cut_corpus.CutCorpus.add_spans", stop)
        assert prepare(*command).exit_code == 1
    with monkeypatch.context() as patch:
        patch.setattr(
            Recogniser,
            "transcribe",
            lambda _, clips: [None] * len(clips) if len(clips) < 9 else stop(),
        )
        assert f"train_data={out} " in succeeds(prepare(*command))
    outcome = judged(clips_in(out), takes)
    assert outcome.words_kept > 0.85
    assert (outcome.wrong_clips, outcome.cuts_in_words, outcome.earlier_takes) == (0, 0, 0)
    reasons = {row["reason"].partition(":")[0] for row in read_lines(out / "rejected.jsonl")}
    assert {"misread", "not read"} <= reasons

    listed = (out / "metadata.csv").read_text().replace("|", "|Mended: ", 1)
    (out / "metadata.csv").write_text(listed)
    with monkeypatch.context() as patch:
        patch.setattr(Encoder, "states", stop)
        assert "misread" in succeeds(prepare(*command))
    script.write_text("\n".join(row.spoken for row in rows))
    succeeds(prepare(*command))
    added = (out / "metadata.csv").read_text().removeprefix(listed).splitlines()
    misread = {take.said for take in takes if take.kind == "misread"}
    assert misread <= {line.partition("|")[2] for line in added}
    assert "1 speaker" in succeeds(train(out, tmp_path / "run", "max_steps=1"))


def test_german_chapters_each_take_their_text_and_a_wrong_text_is_an_error(speech, tmp_path):
    rows = {row.text: row for row in real_rows(speech / "emodb") if row.speaker == "03"}
    chapters = {"one": list(rows.values())[:5], "two": list(rows.values())[5:]}
    book = tmp_path / "book"
    book.mkdir()
    for name, lines in chapters.items():
        write_reading(lines, book / f"{name}.m4a", book / f"{name}.txt", seed=0)
    (book / "two.txt").write_text("Im Winter fahren keine Schiffe über den See.", "utf-8")
    error = fails(
        prepare(book, "--script", book, "--out", tmp_path / "out", "--set=text.language=de")
    )
    assert f"No sentence of {book / 'two.txt'} was found" in error
    kept = [row["text"] for row in read_lines(tmp_path / "out/manifest.jsonl")]
    assert len(kept) >= 4
    assert set(kept) <= {row.text for row in chapters["one"]}


def test_a_text_that_is_not_read_gives_no_clip(speech, tmp_path):
    rows = real_rows(speech / "kathleen")
    write_reading(rows[:20], tmp_path / "talk.m4a", tmp_path / "talk.txt", seed=0)
    (tmp_path / "talk.txt").write_text("\n".join(row.spoken for row in rows[700:900]))
    options = "--script", tmp_path / "talk.txt", "--out", tmp_path / "out"
    assert "No sentence of" in fails(prepare(tmp_path / "talk.m4a", *options))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "talk.txt",
            "Wir treffen uns morgen vor der alten Schule. Der Kessel pfiff am Morgen.",
            "text.language=de",
        ),
        ("other.txt", "Hello.", "must hold one talk.txt"),
        ("talk.txt", "* * *", "holds nothing that"),
    ],
)
def test_a_missing_or_empty_text_is_named_before_any_work(tmp_path, name, text, expected):
    write_clip(tmp_path / "book/talk.wav")
    (tmp_path / "book" / name).write_text(text)
    assert expected in fails(
        prepare(tmp_path / "book", "--script", tmp_path / "book", "--out", tmp_path / "out")
    )
    assert not (tmp_path / "out").exists()
