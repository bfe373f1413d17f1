import base64
import io
import json
import re

import pytest
import soundfile
from foreign_models import JOHN
from support import call, fails, run, write_corpus

import score

CHEAP = ["--only=mel_cepstral_distortion", "--only=real_time_factor", "--clips=2"]


def test_a_published_voice_is_intelligible_but_another_speaker(speech, trained, tmp_path):
    pytest.importorskip("distillmos", reason="needs requirements-dev.txt")
    rows = (speech / "kathleen/metadata.csv").read_text().splitlines()[-4:]
    (tmp_path / "test.csv").write_text("".join(f"{speech}/kathleen/data/{row}\n" for row in rows))
    output = run("score.py", JOHN, tmp_path / "test.csv", "--json", tmp_path / "scores.json")
    headings = r"Word error +Character error +Similarity +MCD.*MOS +Enjoyment +Real-time"
    assert re.search(headings, output)
    report = json.loads((tmp_path / "scores.json").read_text())
    recordings = report["recordings"]
    (john,) = report["models"]
    assert recordings["word_error"] < 0.15
    assert john["character_error"] < john["word_error"] < 0.35
    assert john["similarity"] < 0.75 < 0.85 < recordings["similarity"] < 0.999
    assert 400 < john["pitch_error"] < 1000  # he speaks about a fifth lower
    assert 4 < john["mos"] < 5
    assert 5 < john["enjoyment"] < 8
    assert john["clips"][2]["heard"].endswith("necessary accessories")


def test_checkpoints_are_heard_side_by_side(trained, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", clips=4, speakers=["ann", "bob"])
    listing = corpus / "metadata.csv"
    listing.write_text(listing.read_text().replace("kettle", "<b>kettle</b>") + "gone|ann|Hello.\n")
    files = ["--page", tmp_path / "page.html", "--json", tmp_path / "scores.json"]
    result = call(score.main, trained, corpus, "--checkpoints", *CHEAP, *files)
    assert "Left out" in result.output
    assert "Using 2 of 4 clips" in result.output

    models = json.loads((tmp_path / "scores.json").read_text())["models"]
    assert [model["name"][-6:] for model in models] == ["step_2", "step_4", "step_6"]
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;kettle" in page
    for model in models:
        assert f"{model['mel_cepstral_distortion']:.2f}" in page
        assert f"{model['mel_cepstral_distortion']:.2f}" in result.output
    sounds = list(map(base64.b64decode, re.findall(r'src="data:audio/flac;base64,(.*?)"', page)))
    assert len(set(sounds)) == 2 * 4
    recorded = soundfile.read(corpus / "wavs/clip0.wav")[0]
    assert soundfile.read(io.BytesIO(sounds[0]))[0] == pytest.approx(recorded, abs=1e-4)

    call(score.main, trained / "checkpoints/step_4", corpus, *CHEAP, *files)
    (again,) = json.loads((tmp_path / "scores.json").read_text())["models"]
    assert again["clips"] == models[1]["clips"]


def test_a_speaker_that_the_model_lacks_is_named(trained, tmp_path):
    corpus = write_corpus(tmp_path, clips=2, speakers=["cy", "ann"])
    assert "no speaker 'cy'" in fails(call(score.main, trained, corpus, *CHEAP))
    assert call(score.main, trained, corpus, *CHEAP, "--speaker=bob").exit_code == 0
