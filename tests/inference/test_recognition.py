"""Transcribing and checking transcripts, with real recognisers on real speech."""

import numpy as np
import pytest
import soundfile
import torch
from support import prepare, read_lines, succeeds, train

from data.text.front_ends import FrontEnd
from inference.recognition import Recogniser
from inference.transcript_check import MISMATCH, difference
from inference.whisper_encoder import ClipEncoder
from utils.settings import TextSettings

jiwer = pytest.importorskip("jiwer", reason="needs the transcribe extra")

SMALL_WHISPER = ("--recogniser", "openai/whisper-tiny")


def kathleen(speech, count):
    lines = (speech / "kathleen" / "metadata.csv").read_text(encoding="utf-8").splitlines()
    rows = [line.split("|") for line in lines[20 : 20 + count]]
    return [(speech / "kathleen" / "data" / f"{name}.flac", text) for name, text, _ in rows]


def join_clips(paths, target):
    """The clips in one file, a second apart. Returns where each lies, in seconds."""
    pieces, places = [], []
    rate = soundfile.info(paths[0]).samplerate
    for path in paths:
        start = sum(map(len, pieces)) / rate + 1
        pieces += [np.random.default_rng(0).normal(0, 3e-4, rate), soundfile.read(path)[0]]
        places.append((start, start + len(pieces[-1]) / rate))
    soundfile.write(target, np.concatenate(pieces), rate)
    return places


def words(texts):
    return jiwer.RemovePunctuation()(" ".join(texts).lower().replace("-", " "))


def test_texts_are_compared_by_their_sounds():
    front_end = FrontEnd(TextSettings())
    assert difference("Dr. Lee had 25 cats!", "doctor lee had twenty five cats", front_end) < 0.1
    assert difference("Close the gate.", "the night train was empty", front_end) > MISMATCH
    assert difference("Close the gate.", "", front_end) == 1


def test_a_clip_that_fills_the_window_is_encoded_as_transformers_does_it():
    from transformers import WhisperConfig, WhisperModel

    torch.manual_seed(0)
    sizes = {"d_model": 24, "encoder_layers": 2, "decoder_layers": 1, "max_source_positions": 150}
    encoder = WhisperModel(WhisperConfig(**sizes, init_std=0.3)).encoder.eval()
    speech = torch.randn(1, 80, 300)
    silence = torch.full((1, 80, 300), -0.6)
    encode = ClipEncoder(encoder)
    torch.testing.assert_close(encode([speech], [2]), encoder(speech).last_hidden_state)
    # A shorter clip's neighbour in the batch changes only how much padding follows it.
    alone, beside = encode([silence], [1])[0], encode([silence, speech], [1, 2])[0]
    torch.testing.assert_close(beside[:100], alone[:100])
    torch.testing.assert_close(beside[100:], encoder(silence).last_hidden_state[0, 100:])


def test_clips_transcribed_together_get_the_words_that_each_gets_alone(speech):
    recogniser = Recogniser("openai/whisper-tiny", "en")
    clips = [soundfile.read(path, dtype="float32") for path, _ in kathleen(speech, 4)]
    alone = [words([recogniser(*clip)]) for clip in clips]
    together = [words([text]) for text in recogniser.transcribe(clips)]
    assert jiwer.wer(alone, together) < 0.1


def test_a_long_recording_becomes_a_corpus_that_keeps_corrections(speech, tmp_path, monkeypatch):
    paths, texts = zip(*kathleen(speech, 6), strict=True)
    (tmp_path / "takes").mkdir()
    places = join_clips(paths, tmp_path / "takes" / "take one.flac")
    out = tmp_path / "out"
    command = (tmp_path / "takes", "--out", out, "--transcribe", *SMALL_WHISPER)

    recognise = Recogniser.transcribe
    calls = []

    def interrupted_once(self, clips):
        calls.append(len(clips))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return recognise(self, clips)

    monkeypatch.setattr(Recogniser, "transcribe", interrupted_once)
    monkeypatch.setattr("inference.transcription.CLIPS_AT_ONCE", 4)
    assert prepare(*command).exit_code == 1
    assert prepare(*command).exit_code == 0
    kept = read_lines(out / "manifest.jsonl")
    assert len(kept) == 6
    assert calls == [4, 2, 2]
    assert jiwer.wer(words(texts), words(row["text"] for row in kept)) < 0.2
    for row, path, (start, end) in zip(kept, paths, places, strict=True):
        assert row["seconds"] == pytest.approx(end - start, abs=0.7)
        energy = [np.square(soundfile.read(file)[0]).sum() for file in (row["audio"], path)]
        assert energy[0] == pytest.approx(energy[1], rel=0.01)

    lines = (out / "metadata.csv").read_text(encoding="utf-8").splitlines()
    corrected = "\r\n".join([lines[0] + " Indeed.", *lines[2:]]).encode()
    (out / "metadata.csv").write_bytes(corrected)
    join_clips(paths[:1], tmp_path / "takes" / "two.wav")
    assert prepare(*command).exit_code == 0
    assert (out / "metadata.csv").read_bytes().startswith(corrected + b"\ntwo_0001|")
    trained = train(out, tmp_path / "run", "max_steps=1", "validate_every=null")
    assert "Kept 6 clips" in trained.output

    join_clips(paths[1:2], tmp_path / "takes" / "two.wav")
    assert "another recording named two" in prepare(*command).stderr


def test_speech_in_another_language_is_not_silently_translated(speech, tmp_path):
    german = tmp_path / "german.wav"
    join_clips(sorted((speech / "emodb" / "wav").glob("03b*N*.wav"))[:3], german)
    result = prepare(german, "--out", tmp_path / "out", "--transcribe", *SMALL_WHISPER)
    assert "--set text.language=de" in result.stderr


def test_an_existing_corpus_is_never_written_over(corpus, tmp_path):
    pytest.importorskip("silero_vad", reason="needs the transcribe extra")
    result = prepare(corpus / "wavs" / "clip0.wav", "--out", corpus, "--transcribe")
    assert "holds a corpus already" in result.stderr


def test_swapped_transcripts_are_rejected_with_both_texts(speech, tmp_path):
    paths, texts = map(list, zip(*kathleen(speech, 10), strict=True))
    texts[2], texts[7] = texts[7], texts[2]
    lines = [f"{path}|{text}\n" for path, text in zip(paths, texts, strict=True)]
    (tmp_path / "list.txt").write_text("".join(lines))
    succeeds(prepare(tmp_path / "list.txt", "--out", tmp_path / "out", "--check-transcripts"))
    rejected = read_lines(tmp_path / "out" / "rejected.jsonl")
    assert [row["line"] for row in rejected] == [3, 8]
    written, heard = rejected[0]["reason"].split(", heard ")
    assert texts[2] in written
    assert jiwer.wer(words([texts[7]]), words([heard])) < 0.4
