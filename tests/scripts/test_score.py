import base64
import io
import json
import re
import shutil
import weakref

import pytest
import soundfile
from foreign_models import JOHN
from support import ROOT, call, fails, run, succeeds, write_clip

import score
from data.cache import cache_root
from inference.recognition import Recogniser
from inference.scoring.scorer import Scorer
from inference.voice import Voice
from utils.errors import UserError
from utils.model_folder import WEIGHTS, read_tensors, write_tensors

CHEAP = ["--only=mel_cepstral_distortion", "--only=real_time_factor", "--clips=2"]
CHEAPEST = "--only=real_time_factor"
UNSEEN = ["The lamp is lit.", "Nobody came to the door.", "It snowed all night.", "We left early."]


def unseen_corpus(folder, speakers=("ann",)):
    lines = []
    for number, speaker in enumerate(speakers):
        write_clip(folder / f"wavs/new{number}.wav", UNSEEN[number])
        lines.append(f"new{number}|{speaker}|{UNSEEN[number]}\n")
    (folder / "metadata.csv").write_text("".join(lines))
    return folder


def scored(path):
    return json.loads(path.read_text())["models"]


@pytest.fixture(autouse=True)
def _no_remembered_scores():
    """Several tests replace a judge or a voice's speech."""
    shutil.rmtree(cache_root() / "scores", ignore_errors=True)
    yield
    shutil.rmtree(cache_root() / "scores", ignore_errors=True)


@pytest.fixture
def run_copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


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
    assert john["clips"][2]["heard"].startswith("at the best they were necessary")


def test_checkpoints_are_heard_side_by_side(trained, tmp_path):
    corpus = unseen_corpus(tmp_path / "corpus", speakers=["ann", "bob"] * 2)
    listing = corpus / "metadata.csv"
    listing.write_text(listing.read_text().replace("lamp", "<b>lamp</b>") + "gone|ann|Hello.\n")
    files = ["--page", tmp_path / "page.html", "--json", tmp_path / "scores.json"]
    result = call(score.main, trained, corpus, "--checkpoints", *CHEAP, *files)
    assert "Left out" in result.output
    assert "Using 2 of 4 clips" in result.output

    models = json.loads((tmp_path / "scores.json").read_text())["models"]
    assert [model["name"][-6:] for model in models] == ["step_2", "step_4", "step_6"]
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;lamp" in page
    for model in models:
        assert f"{model['mel_cepstral_distortion']:.2f}" in page
        assert f"{model['mel_cepstral_distortion']:.2f}" in result.output
    sounds = list(map(base64.b64decode, re.findall(r'src="data:audio/flac;base64,(.*?)"', page)))
    assert len(set(sounds)) == 2 * 4
    recorded = soundfile.read(corpus / "wavs/new0.wav")[0]
    assert soundfile.read(io.BytesIO(sounds[0]))[0] == pytest.approx(recorded, abs=1e-4)

    call(score.main, trained / "checkpoints/step_4", corpus, *CHEAP, *files)
    (again,) = json.loads((tmp_path / "scores.json").read_text())["models"]
    assert again["clips"] == models[1]["clips"]


def test_a_speaker_that_the_model_lacks_is_named(trained, tmp_path):
    corpus = unseen_corpus(tmp_path, speakers=["cy", "ann"])
    assert "no speaker 'cy'" in fails(call(score.main, trained, corpus, *CHEAP))
    assert call(score.main, trained, corpus, *CHEAP, "--speaker=bob").exit_code == 0


def test_scores_replace_nothing_but_earlier_scores(run_copy, tmp_path, monkeypatch):
    corpus = unseen_corpus(tmp_path / "corpus")
    (corpus / "empty.txt").touch()
    (tmp_path / "link.json").symlink_to(corpus / "metadata.csv")
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with monkeypatch.context() as patch:
        patch.delattr(score, "Evaluation")  # so that no work can begin
        for path in [*files, run_copy / "config.json", corpus / "metadata.csv/scores"]:
            for option in ("--json", "--page"):
                assert f"{option} {path}" in fails(call(score.main, run_copy, corpus, option, path))
        both = "--json", tmp_path / "both", "--page", corpus / "../both"
        assert "are both" in fails(call(score.main, run_copy, corpus, *both))
    assert files == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    shutil.copy(ROOT / "tests/formats/v5/scores_1.json", run_copy / "scores.json")
    (tmp_path / "page").touch()  # as mktemp leaves it
    outputs = "--json", run_copy / "scores.json", "--page", tmp_path / "page"
    for _ in range(2):
        succeeds(call(score.main, run_copy, corpus, CHEAPEST, *outputs))
    assert scored(run_copy / "scores.json")[0]["step"] == 6


def test_only_held_out_clips_are_scored_and_no_home_is_named(run_copy, corpus, monkeypatch):
    home = run_copy.parent
    monkeypatch.setenv("HOME", str(home))
    alone = shutil.copytree(run_copy / "model", home / "alone")
    outputs = CHEAPEST, "--json", home / "scores.json", "--page", home / "scores.html"
    validated = {"clip2"}  # of the ten ids, its hash is the lowest
    for arguments in ([alone, run_copy, corpus], [run_copy]):
        succeeds(call(score.main, *arguments, *outputs))
        for model in scored(home / "scores.json"):
            assert {clip["id"] for clip in model["clips"]} == validated
        for name in ("scores.json", "scores.html"):
            assert "~/run" in (home / name).read_text()
            assert str(home) not in (home / name).read_text()

    lines = (corpus / "metadata.csv").read_text().splitlines()
    taught = [f"{corpus}/wavs/{line}\n" for line in lines if line.split("|")[0] not in validated]
    (home / "taught.csv").write_text("".join(taught))
    assert "was trained on" in fails(call(score.main, run_copy, home / "taught.csv", CHEAPEST))


def test_every_save_is_scored_once_while_the_run_prunes_them(run_copy, tmp_path, monkeypatch):
    weights = read_tensors(run_copy / "model" / WEIGHTS)
    for name, step in [("models/step_1", 1), ("models/step_6", 6), ("best", 3), ("model", 7)]:
        shutil.copytree(run_copy / "checkpoints/step_2", run_copy / name, dirs_exist_ok=True)
        write_tensors(run_copy / name / WEIGHTS, weights, step=step)
    speak = Voice.speak
    voices = weakref.WeakSet()
    readings = []
    alive = []

    def speak_and_prune(voice, *arguments, **controls):
        shutil.rmtree(run_copy / "checkpoints/step_2", ignore_errors=True)
        voices.add(voice)
        alive.append(len(voices) + sum(reading() is not None for reading in readings))
        return speak(voice, *arguments, **controls)

    def note_readings(scorer, scored_readings, total=Scorer.measures):
        spoken = [reading for reading in scored_readings if not reading.is_recording]
        readings.extend(map(weakref.ref, spoken))
        return total(scorer, scored_readings)

    monkeypatch.setattr(Voice, "speak", speak_and_prune)
    monkeypatch.setattr(Scorer, "measures", note_readings)
    outputs = "--json", tmp_path / "scores.json", "--page", tmp_path / "scores.html"
    command = run_copy, unseen_corpus(tmp_path / "corpus"), "--checkpoints", CHEAPEST, *outputs
    assert f"Skipped {run_copy}/checkpoints/step_2" in succeeds(call(score.main, *command))
    assert [model["step"] for model in scored(tmp_path / "scores.json")] == [1, 3, 4, 6, 7]
    assert max(alive) <= 3

    (run_copy / "models/step_1" / WEIGHTS).write_bytes(b"cut")
    assert "step_1 was not scored" in fails(call(score.main, *command))
    assert [model["step"] for model in scored(tmp_path / "scores.json")] == [3, 4, 6, 7]


def test_a_text_that_cannot_be_spoken_is_all_wrong_and_named(trained, tmp_path, monkeypatch):
    speak = Voice.speak

    def speak_all_but_the_lamp(voice, text, *arguments, **controls):
        if "lamp" in text:
            raise UserError("It never stopped.")
        return speak(voice, text, *arguments, **controls)

    monkeypatch.setattr(Voice, "speak", speak_all_but_the_lamp)
    monkeypatch.setattr(Recogniser, "__call__", lambda *_: "the")
    corpus = unseen_corpus(tmp_path / "corpus", speakers=["ann", "bob"])
    command = trained, corpus, "--only=word_error", CHEAPEST, "--json", tmp_path / "scores.json"
    assert "new0: It never stopped." in succeeds(call(score.main, *command))
    (model,) = scored(tmp_path / "scores.json")
    assert [clip["word_error"] for clip in model["clips"]] == [1, 4 / 5]
    assert model["clips"][0]["failure"] == "It never stopped."
    assert "spoke none" in fails(call(score.main, *command, "--clips=1"))


def test_similarity_needs_every_speaker_in_the_reference(trained, tmp_path):
    corpus = unseen_corpus(tmp_path / "corpus", speakers=["ann", "bob"])
    reference = unseen_corpus(tmp_path / "reference", speakers=["ann", "cy"])
    options = "--only=similarity", "--reference", reference
    assert "no clips of bob" in fails(call(score.main, trained, corpus, *options))
