"""speechlm_small.yml: its codec, its rows, and how a model of such rows is made to speak."""

import numpy as np
import pytest
import soundfile
import torch
import transformers
from forks import LAUNCH
from run_folders import model_weights, same_at_step, same_tensors
from speech_lms import arguments, train, write_text_model
from support import call, fails, read_lines, run_forked, succeeds, write_corpus

import synthesize
from data.speechlm.token_files import TokenFile
from inference.formats.sources import read_model
from inference.scoring.material import default_corpus
from inference.speechlm import voice as voice_module
from inference.speechlm.voice import SpeechLmVoice

SMALL = {"recipe": "speechlm_small"}
CODEC = "model/codec.safetensors"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interleaved")
    corpus = write_corpus(folder / "corpus", clips=7, speakers=["ann", "bob"])
    settings = "max_steps=3", f"dataset_params.cache_dir={folder}/cache", "validation_samples=1"
    options = arguments(corpus, folder / "run", *settings, "phrases=[Hello.]", **SMALL)
    run_forked(*LAUNCH, "train_speechlm.py", *options)
    return folder


@pytest.fixture
def calls(monkeypatch):
    """The prompt and the cues of each utterance."""
    calls = []
    sample = voice_module.sample_interleaved

    def sample_and_record(transformer, prompt, cues, *arguments):
        calls.append((prompt, cues))
        return sample(transformer, prompt, cues, *arguments)

    monkeypatch.setattr(voice_module, "sample_interleaved", sample_and_record)
    return calls


def test_a_run_continues_exactly_from_another_cache(folder, tmp_path):
    for steps in (2, 3):
        cache = f"dataset_params.cache_dir={tmp_path}/cache{steps}"
        succeeds(train(folder / "corpus", tmp_path / "run", cache, f"max_steps={steps}", **SMALL))
    assert same_tensors(folder / "run" / CODEC, tmp_path / "run" / CODEC)
    assert same_at_step(3, folder / "run", tmp_path / "run")


def test_plain_transformers_loads_it_and_reads_its_tokens(folder):
    voice = SpeechLmVoice.load(folder / "run")
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder / "run/model")
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder / "run/model")
    text = "<|text_start|>ann<|speech_start|> a<|frames_1|><|s0_3|><|s1_63|><|speech_end|>"
    tokens = tokenizer(text, return_tensors="pt").input_ids
    prompt = voice.vocabulary.voice_prompt("ann")
    row = voice.vocabulary.interleaved(prompt, [" a"], [np.array([[3, 63]])])
    assert tokens[0].tolist() == row.tokens
    torch.testing.assert_close(plain(tokens).logits, voice.model.transformer(tokens).logits)
    kinds = {path.name.partition("_")[2] for path in (folder / "run/samples/step_3").iterdir()}
    assert {"read.wav", "reconstructed.wav"} <= kinds


def test_only_training_clips_have_variants_and_some_rows_have_a_reference(folder):
    vocabulary = SpeechLmVoice.load(folder / "run").vocabulary
    (stored,) = folder.glob("cache/tokens/*/")
    file = TokenFile(stored, list)
    assert np.bincount(file.origins).tolist() == [3] * 6 + [1]
    assert len({file[row].tobytes() for row in range(len(file))}) == len(file)
    assert file.frames[1:3] == pytest.approx([file.frames[0]] * 2, rel=0.11)
    prompts = [file[row][1 : length - 1] for row, length in enumerate(file.prompt_lengths)]
    voices = [vocabulary.tokenizer.decode(prompt)[:4] for prompt in prompts]
    assert set(voices) == {"ann", "bob", "<|s0"}


def test_it_speaks_with_the_cues_that_it_trained_on(folder, calls):
    voice = SpeechLmVoice.load(folder / "run")
    (stored,) = folder.glob("cache/tokens/*/")
    file = TokenFile(stored, list)
    rows = [file[row][length:] for row, length in enumerate(file.prompt_lengths)]
    trained_cues = [row[row < voice.vocabulary.added.start].tolist() for row in rows]
    text = (folder / "corpus/metadata.csv").read_text().splitlines()[0].split("|")[2]
    list(voice.utterances(text, max_seconds=0.1))
    assert [token for cue in calls[0][1] for token in cue] in trained_cues


def test_each_sentence_is_spoken_alone_and_in_the_same_voice(folder, calls, tmp_path):
    voice = SpeechLmVoice.load(folder / "run")
    options = folder / "run", "--text=Hi. No.", "--max-seconds=30", "-o", tmp_path / "out.wav"
    succeeds(call(synthesize.main, *options, "--speaker=bob", "--seed=1"))
    assert [prompt for prompt, _ in calls] == [voice.vocabulary.voice_prompt("bob")] * 2
    calls.clear()
    audio, rate = soundfile.read(folder / "corpus/wavs/clip1.wav")
    for name, gain in (("loud.wav", 1), ("quiet.wav", 0.1)):
        soundfile.write(tmp_path / name, gain * np.tile(audio, 3), rate, "FLOAT")
        list(voice.utterances("Hi. No.", reference=tmp_path / name, max_seconds=0.1))
    loud, second_sentence, quiet, _ = (np.array(prompt) for prompt, _ in calls)
    assert (loud == second_sentence).all()
    assert len(loud) == 2 + 2 * round(3 * voice.codec.frame_rate)
    assert np.mean(loud == quiet) > 0.95


def test_a_reading_that_hits_the_cap_leaves_no_file(folder, calls, tmp_path):
    options = "--text=Hello there.", "--max-seconds=0.2", "-o", tmp_path / "out.wav"
    assert "never finished" in fails(call(synthesize.main, folder / "run", *options))
    assert len(calls) == 3
    assert not list(tmp_path.iterdir())


def test_lora_keeps_the_norms_and_the_codec_adapts_only_once(folder, corpus, tmp_path):
    settings = f"pretrained_model={folder / 'run'}", "lora.rank=8"
    kept, adapted = tmp_path / "kept", tmp_path / "adapted"
    succeeds(train(corpus, kept, *settings, "adapt_codec=false", "max_steps=1", **SMALL))
    assert same_tensors(folder / "run" / CODEC, kept / CODEC)
    for steps in (1, 2):
        succeeds(train(corpus, adapted, *settings, f"max_steps={steps}", **SMALL))
    assert not same_tensors(folder / "run" / CODEC, adapted / CODEC)
    assert same_tensors(adapted / "checkpoints/step_1/codec.safetensors", adapted / CODEC)
    before, after = model_weights(folder / "run"), model_weights(adapted)
    changed = {name for name in before if not before[name].equal(after[name])}
    assert any("q_proj" in name for name in changed)
    assert not any("norm" in name for name in changed)


def test_a_text_model_learns_interleaved_speech_of_one_speaker_and_clones_none(tmp_path):
    corpus = write_corpus(tmp_path / "corpus")
    base = write_text_model(tmp_path / "base")
    settings = f"pretrained_model={base}", "model.interleaved=true", "aligner_steps=10"
    succeeds(train(corpus, tmp_path / "run", *settings, "max_steps=1", recipe="speechlm_finetune"))
    options = "--text=Hi.", f"--reference={corpus}/wavs/clip0.wav", "-o", tmp_path / "out.wav"
    assert "trained on one speaker" in fails(call(synthesize.main, tmp_path / "run", *options))


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("model.codec.name=mel", "set clip_variants to 0"),
        ("model.codec.codebooks=1", "needs 2 codebooks or more"),
        ("vocoder=griffin-lim", "makes its own audio"),
        ("audio.hop_length=250", "multiple of 8"),
    ],
)
def test_mistakes_are_named(setting, expected, corpus, tmp_path):
    assert expected in fails(train(corpus, tmp_path, setting, "max_steps=1", **SMALL))


def test_its_run_is_scored_on_clips_that_it_held_out(folder):
    manifest = default_corpus([read_model(folder / "run")])
    assert manifest.is_relative_to(folder / "run")
    assert any(clip["held_out"] for clip in read_lines(manifest))
