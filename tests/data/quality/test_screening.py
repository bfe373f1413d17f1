"""Which clips would spoil a voice, and what the report says of a corpus as a whole."""

import numpy as np
import pytest
import soundfile
import soxr
from common import real_rows
from scipy.signal import fftconvolve
from support import RATE, ROOT, prepare, read_lines, spoken, succeeds, train, write_corpus

from data.demo import SENTENCES
from data.quality.advice import advice_on
from data.quality.checks import prepare_clips
from data.text.front_ends import FrontEnd
from data.text.inventory import sounds_of
from utils.config import load_sections
from utils.settings import CorpusSettings, TextSettings


def reasons(corpus, out, *options):
    succeeds(prepare(corpus, "--out", out, *options))
    return {
        row["id"]: row["reason"].partition(":")[0] for row in read_lines(out / "rejected.jsonl")
    }


def listed(rows, folder):
    folder.mkdir()
    for number, row in enumerate(rows):
        (folder / f"{number}{row.audio.suffix}").symlink_to(row.audio)
    (folder / "metadata.csv").write_text(
        "".join(f"{n}|{row.spoken}\n" for n, row in enumerate(rows))
    )
    return folder


@pytest.mark.parametrize(
    ("usual", "stranger"),
    [
        ("kathleen", "cmu_arctic/cmu_us_bdl_arctic"),
        ("cmu_arctic/cmu_us_slt_arctic", "cmu_arctic/cmu_us_bdl_arctic"),
        ("cmu_arctic/cmu_us_bdl_arctic", "cmu_arctic/cmu_us_slt_arctic"),
        ("LJSpeech-1.1", "kathleen"),
    ],
)
def test_five_clips_of_another_person_among_twenty_are_left_out(speech, tmp_path, usual, stranger):
    corpus = listed(
        real_rows(speech / usual)[:20] + real_rows(speech / stranger)[20:25], tmp_path / "corpus"
    )
    assert reasons(corpus, tmp_path / "out") == {str(n): "another voice" for n in range(20, 25)}
    assert not reasons(corpus, tmp_path / "out", "--set=dataset_params.leave_out=[]")


@pytest.mark.parametrize("actor", ["03", "08", "11", "16"])
def test_an_actors_emotions_are_one_person_even_without_labels(speech, tmp_path, actor):
    rows = [row for row in real_rows(speech / "emodb") if row.speaker == actor]
    assert not reasons(
        listed(rows, tmp_path / "corpus"), tmp_path / "out", "--set=text.language=de"
    )


def test_clips_that_are_cut_off_in_a_word_do_not_train(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", clips=8)
    for number, text in enumerate(SENTENCES[:8]):
        audio = np.pad(spoken(text), RATE // 5)
        loudest = np.convolve(np.square(audio), np.ones(RATE // 10), "same")
        if number == 2:
            audio = audio[: len(audio) * 2 // 3 + loudest[len(audio) * 2 // 3 :].argmax()]
        if number == 5:
            audio = audio[loudest[: len(audio) // 3].argmax() :]
        soundfile.write(corpus / f"wavs/clip{number}.wav", audio, RATE)
    assert reasons(corpus, tmp_path / "out") == {"clip2": "cut off", "clip5": "cut off"}
    assert "Kept 6 clips" in succeeds(train(corpus, tmp_path / "run", "max_steps=1"))


@pytest.mark.parametrize(
    "recipe", ["vits", "vits_quick", "vits_finetune", "acoustic_small", "speechlm"]
)
def test_takes_of_any_level_reach_a_voice_at_one(tmp_path, recipe):
    corpus = write_corpus(tmp_path)
    for number, gain in enumerate([1.0, 0.3, 0.05]):
        soundfile.write(corpus / f"wavs/clip{number}.wav", gain * spoken(SENTENCES[0]), RATE)
    config = load_sections(CorpusSettings, ROOT / f"Configs/{recipe}.yml", [])
    levels = [clip.audio().std() for clip in prepare_clips([corpus], config, None).clips]
    assert max(levels) / min(levels) < 1.02


def in_a_room(audio, generator):
    decay = generator.normal(size=RATE) * 10 ** (-3 * np.arange(RATE) / (0.8 * RATE))
    return fftconvolve(audio, np.r_[1, decay / np.linalg.norm(decay)] / 2)[: len(audio)]


FAULTS = {
    "Noise": lambda audio, generator: audio + generator.normal(0, audio.std() / 6, len(audio)),
    "Clipping": lambda audio, _: np.clip(8 * audio / np.abs(audio).max(), -1, 1),
    "Echo": in_a_room,
    "Bandwidth": lambda audio, _: soxr.resample(soxr.resample(audio, RATE, 8000), 8000, RATE),
    "Level": lambda audio, _: audio / 100,
}


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_the_advice_names_the_one_fault_of_a_recording(tmp_path, fault):
    corpus = write_corpus(tmp_path, clips=4)
    for number, text in enumerate(SENTENCES[:4]):
        audio = np.pad(spoken(text), RATE // 2)
        audio = FAULTS[fault](audio, np.random.default_rng(number)) if fault else audio
        soundfile.write(corpus / f"wavs/clip{number}.wav", audio, RATE, "FLOAT")
    config = CorpusSettings()
    advice = advice_on(prepare_clips([corpus], config, None).clips, config, None)
    faulty = {item.topic for item in advice if item.grade != "good"}
    assert faulty == {"Amount", fault} - {None}
    assert all(item.remedy for item in advice if item.topic in faulty)


def test_the_report_names_sounds_that_never_occur(tmp_path):
    output = succeeds(
        prepare(write_corpus(tmp_path / "corpus", clips=2), "--out", tmp_path / "out")
    )
    assert "will make a poor voice, unless you mend: amount, sounds" in output
    assert "never occur" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("language", "has", "lacks"), [("en-us", "θðŋ", "yx"), ("de", "ʏxʃ", "θð"), ("es", "θxɾ", "ʃz")]
)
def test_a_languages_sounds_are_its_own(language, has, lacks):
    sounds = sounds_of(FrontEnd(TextSettings(language=language)), language).keys()
    assert sounds >= set(has)
    assert sounds.isdisjoint(lacks)
