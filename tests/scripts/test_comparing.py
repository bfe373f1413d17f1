"""score.py with --against, with other systems' audio, and with texts."""

import json
import re
import runpy
import shutil

import numpy as np
import pytest
import soundfile
from scipy import stats
from support import (
    RATE,
    ROOT,
    call,
    fails,
    read_lines,
    spoken,
    succeeds,
    training_arguments,
    write_clip,
)

import score
import synthesize
from data.demo import english_sentences
from data.text.hard_sentences import hard_sentences
from inference.recognition import Recogniser
from inference.voice import Voice
from utils.errors import UserError
from utils.run.record.code_folders import keep_code, read_code
from utils.versions import VERSION

TEXTS = english_sentences()[:8]
DISTORTION = "--only=mel_cepstral_distortion"


@pytest.fixture(autouse=True)
def _in_a_folder_with_its_own_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VOXLOOP_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def unseen(tmp_path):
    for number, text in enumerate(TEXTS):
        write_clip(tmp_path / f"unseen/wavs/new{number}.wav", text)
    lines = (f"new{number}|{text}\n" for number, text in enumerate(TEXTS))
    (tmp_path / "unseen/metadata.csv").write_text("".join(lines))
    return "unseen"


@pytest.fixture
def heard(monkeypatch):
    """The lengths of the audio that the recogniser was given. It always hears the same."""
    lengths = []

    def recognise(_self, audio, *_):
        lengths.append(len(audio))
        return "the"

    monkeypatch.setattr(Recogniser, "__call__", recognise)
    return lengths


def scored(*arguments):
    output = succeeds(call(score.main, *arguments, "--json=scores.json"))
    with open("scores.json", encoding="utf-8") as file:
        return output, json.load(file)


def noisy_copies(folder, noise_of):
    random = np.random.default_rng(0)
    folder.mkdir()
    for number, text in enumerate(TEXTS):
        audio = spoken(text) + random.normal(0, noise_of(number), len(spoken(text)))
        soundfile.write(folder / f"new{number}.flac", audio, RATE)


def test_folders_of_audio_are_compared_and_their_largest_difference_comes_first(unseen, tmp_path):
    noisy_copies(tmp_path / "clean", lambda _: 1e-4)
    noisy_copies(tmp_path / "noisy", lambda number: 0.05 if number == 5 else 0.002)
    shutil.copytree("clean", "twin")
    output, record = scored(
        "clean", unseen, "--against", "noisy", "twin", DISTORTION, "--page=p.html"
    )
    assert re.search(r"MCD \(dB\) +-[\d.]+ +-[\d.]+ to -[\d.]+ +clean is better", output)
    assert "the same in every sentence" in output

    clean, noisy, _ = (
        np.array([clip["mel_cepstral_distortion"] for clip in model["clips"]])
        for model in record["models"]
    )
    difference = record["comparisons"][0]["differences"]["mel_cepstral_distortion"]
    assert difference["value"] == pytest.approx((clean - noisy).mean())
    low, high = record["models"][1]["intervals"]["mel_cepstral_distortion"]
    student_low, student_high = stats.ttest_1samp(noisy, 0).confidence_interval()
    assert low < noisy.mean() < high
    assert high - low == pytest.approx(student_high - student_low, rel=0.2)
    assert re.findall(r"<small>(new\d)", (tmp_path / "p.html").read_text())[0] == "new5"

    assert (
        "too few sentences to tell"
        in scored("clean", unseen, "--against=noisy", DISTORTION, "--clips=4")[0]
    )
    (tmp_path / "noisy/new3.flac").unlink()
    refusal = fails(call(score.main, "clean", unseen, "--against", "noisy"))
    assert "noisy has no audio for 1 of 8 sentences: new3" in refusal
    (tmp_path / "noisy/new3.wav").write_bytes(b"RIFF")
    assert "new3.wav cannot be scored" in fails(call(score.main, "noisy", unseen))


def test_two_runs_are_told_apart_by_their_settings_and_their_code(trained, corpus, tmp_path):
    script = (ROOT / "train_vits.py").read_text().replace("F.l1_loss(", "F.mse_loss(")
    (tmp_path / "squared.py").write_text(script)
    arguments = training_arguments(corpus, "squared", "max_steps=2", "loss_weights.kl=2")
    succeeds(call(runpy.run_path("squared.py")["main"], *arguments))

    output, record = scored("squared", "--against", trained, DISTORTION)
    (comparison,) = record["comparisons"]
    assert comparison["settings"] == {"max_steps": [2, 6], "loss_weights.kl": [2, 1]}
    changed = [line for line in comparison["code"]["squared.py"].splitlines() if line[0] in "+-"]
    assert changed[:2] == ["--- a/train_vits.py", "+++ b/squared.py"]
    assert [line[0] + re.search(r"\w+_loss", line)[0] for line in changed[2:]] == [
        "-l1_loss",
        "+mse_loss",
    ]
    assert comparison["code"].keys() == {"squared.py"}
    for text in ("loss_weights.kl: 2.0 against 1.0", changed[-1], "squared: step 2, after 0.0 min"):
        assert text in output

    row = record["models"][0]
    seconds = sum(
        line.get("perf/step_seconds", 0) for line in read_lines(tmp_path / "squared/metrics.jsonl")
    )
    assert (row["step"], row["training"]["seconds"]) == (2, pytest.approx(seconds))
    assert row["versions"]["voxloop"] == row["training"]["versions"]["voxloop"] == VERSION
    assert row["judges"]["mel_cepstral_distortion"].keys() == {"librosa", "praat-parselmouth"}

    assert "before --against" in call(score.main, "squared", "--against", trained, corpus).output
    code = read_code(tmp_path / "squared/code/step_0")
    for file, is_refused in (("models/vits/losses.py", False), ("models/vits/flow.py", True)):
        keep_code(tmp_path / "squared", code._replace(modules=code.modules | {file: ""}), 0)
        result = call(score.main, "squared", "--against", trained, DISTORTION)
        assert (
            (f"different code in {file}" in result.output) == is_refused == bool(result.exit_code)
        )
    scored("squared", "--against", trained, DISTORTION, "--current-code")

    shutil.rmtree("squared/code")
    assert "a run has no record of it" in scored("squared", "--against", trained, DISTORTION)[0]
    assert "given twice" in call(score.main, "squared", "--against", "squared").output


EDIT = """
ACTIVATION = nn.{}

class FrameDecoder(nn.Conv1d):
    def forward(self, latent, speaker):
        return ACTIVATION(super().forward(latent).mT.flatten(1)[:, None])

def edit_network(model, card):
    model.decoder = FrameDecoder(card.model["latent_channels"], card.audio.hop_length, 1)

def train("""


def test_each_run_of_one_edited_script_speaks_with_its_own_text_of_it(corpus, tmp_path):
    stock = (ROOT / "train_vits.py").read_text()
    edited = stock.replace("set_up(run)\n", "set_up(run)\n    setup.edit(edit_network)\n")
    alone = {}
    for run, activation in (("smooth", "Tanh()"), ("square", "Hardtanh(-0.001, 0.001)")):
        (tmp_path / "mine.py").write_text(edited.replace("\ndef train(", EDIT.format(activation)))
        arguments = training_arguments(corpus, run, "max_steps=1")
        succeeds(call(runpy.run_path("mine.py")["main"], *arguments))
        alone[run] = scored(run, "--edits=mine.py", DISTORTION)[1]["models"][0]["clips"]

    output, record = scored("smooth", "--edits=mine.py", DISTORTION)
    assert "mine.py has changed since it trained" in output
    assert record["models"][0]["clips"] != alone["smooth"]  # and so it was not remembered
    both = "square", "--against", "smooth", DISTORTION, "--edits=mine.py"
    kept = re.search(r"add (--edits \S+)", fails(call(score.main, *both)))[1]
    _, record = scored(*both, *kept.split())
    assert {model["name"]: model["clips"] for model in record["models"]} == alone


def test_a_failure_to_speak_is_not_remembered(trained, monkeypatch):
    def offline(*_, **__):
        raise UserError("Cannot load its BERT.")

    with monkeypatch.context() as patch:
        patch.setattr(Voice, "speak", offline)
        assert "spoke none" in fails(call(score.main, trained, DISTORTION))
    succeeds(call(score.main, trained, DISTORTION))


def test_a_text_is_read_with_the_controls_and_names_its_lines_as_synthesize_does(
    trained, heard, tmp_path
):
    (tmp_path / "lines.txt").write_text("The first line.\n\nThe second one is longer.\n")
    succeeds(call(synthesize.main, trained, "--text-file=lines.txt", "--out=spoken"))
    _, record = scored(trained, "lines.txt", "--against", "spoken", "--only=word_error")
    assert record["recordings"] is None
    assert [clip["word_error"] for clip in record["models"][1]["clips"]] == [2 / 3, 4 / 5]
    usual = heard[1:3]
    assert heard[3:] == [soundfile.info(f"spoken/000{number}.wav").frames for number in (1, 2)]

    _, record = scored(trained, "lines.txt", "--only=word_error", "--speed=0.5", "--speaker=ann")
    assert sum(heard[5:]) > 1.3 * sum(usual)
    assert record["models"][0]["settings"].items() >= {"speed": 0.5, "speaker": "ann"}.items()
    assert "needs recordings" in call(score.main, trained, "lines.txt", DISTORTION).output
    assert "no speaker 'cy'" in fails(call(score.main, trained, "lines.txt", "--speaker=cy"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no text"),
        ("One.\n* * *\n", "line 2 has nothing to pronounce"),
        ("word " * 500, "line 1 has over 2,000"),
        ("a.wav|Its audio is gone.\nb.wav|So is this.\n", "audio"),
    ],
)
def test_a_text_that_is_no_list_of_sentences_is_refused(trained, tmp_path, text, cause):
    (tmp_path / "lines.txt").write_text(text)
    assert cause in fails(call(score.main, trained, "lines.txt", "--only=real_time_factor"))


def test_a_model_alone_reads_the_hard_sentences_which_nothing_trains_on(trained, heard):
    shutil.copytree(trained / "model", "alone")
    _, record = scored("alone", "--only=word_error", "--clips=2")
    sentences = hard_sentences()
    assert [clip["text"] for clip in record["models"][0]["clips"]] == [sentences[0], sentences[50]]
    assert len(set(sentences) - set(english_sentences())) == len(sentences) >= 100
    assert "English text" in fails(call(score.main, "alone", "--set=text.language=de"))


def test_a_further_system_costs_only_its_own_readings(
    trained, unseen, heard, tmp_path, monkeypatch
):
    said = []

    def speak(voice, text, *arguments, speak=Voice.speak, **controls):
        said.append(text)
        return speak(voice, text, *arguments, **controls)

    def cost(*arguments):
        said.clear()
        heard.clear()
        _, record = scored(
            *arguments, "--only=word_error", DISTORTION, "--clips=2", "--speaker=ann"
        )
        return len(said), len(heard), record["models"][0]

    monkeypatch.setattr(Voice, "speak", speak)
    model = shutil.copytree(trained / "checkpoints/step_2", tmp_path / "model")
    *first_cost, row = cost(model, unseen)
    assert first_cost == [3, 4]  # with one reading that warms up, and the two recordings
    assert cost(model, unseen) == (0, 0, row)
    assert cost(model, unseen, "--against", trained) == (3, 2, row)
    assert cost(model, unseen, "--seed=1")[:2] == (3, 2)

    for file in tmp_path.glob("cache/scores/*/*.npz"):
        content = bytearray(file.read_bytes())
        content[content.index(b"PK\x01\x02") - 1] ^= 1
        file.write_bytes(content)  # with a wrong bit in the last byte of its last array
    assert cost(model, unseen) == (3, 4, row)
    shutil.copy(trained / "checkpoints/step_4/model.safetensors", model)
    assert cost(model, unseen)[:2] == (3, 2)
