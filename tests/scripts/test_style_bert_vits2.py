"""The whole system through the scripts: three languages, styles and every discriminator."""

import json
import shutil

import numpy as np
import pytest
import sbv2_reference as peer
import torch
from forks import run_on_two_forks, two_processes
from run_folders import metrics, model_weights, same_at_step
from support import call, fails, succeeds, train, training_arguments, write_clip

import export
import synthesize
from data.demo import SENTENCES
from inference.formats.sources import read_model
from inference.voice import Voice
from utils.console import shows_bars
from utils.errors import UserError
from utils.model_folder import ModelCard, read_card, read_tensors, write_model_files
from utils.run.checkpoints import Checkpoints

RECIPE = "style_bert_vits2"
QUIET = {"noise": 0.0, "duration_noise": 0.0}
TEXTS = [("JP", peer.JAPANESE), ("ZH", peer.MANDARIN), ("EN", SENTENCES[2])] * 2 + [("JP", "はい♪")]
SMALL = [
    "model.text_encoder.layers=3",
    "model={flow_couplings: 4, flow_layers: 4}",
    "model.decoder={channels: 32, resblock_dilations: [[1, 3, 5]]}",
    "wavlm_discriminator.channels=4",
    "alignment_noise_steps=3",
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A `Data/<name>` folder. The audio is English, whatever the text."""
    folder = tmp_path_factory.mktemp("upstream") / "Data" / "voice"
    lines = []
    for number, (language, text) in enumerate(TEXTS):
        name = f"{['glad', 'sad'][number % 2]}/{number}.wav"
        write_clip(folder / "raw" / name, SENTENCES[number])
        lines.append(f"{name}|ann|{language}|{text}\n")
    write_clip(folder / "raw" / "sad" / "de.wav")
    (folder / "esd.list").write_text("".join(lines) + "sad/de.wav|ann|DE|Hallo.\n", "utf-8")
    (folder / "words.txt").write_text("harbour|/K AE1 T/\n")
    return folder


@pytest.fixture(scope="module")
def settings(data, bert, wavlm):
    berts = [f"model.inputs.bert.{language}={bert}" for language in ("zh", "ja", "en")]
    words = f"text.dictionary={data / 'words.txt'}"
    return [*SMALL, *berts, f"wavlm_discriminator.model={wavlm}", words]


@pytest.fixture(scope="module")
def styled(data, settings, tmp_path_factory):
    """A run of three steps with every option on. Tests must not change it."""
    folder = tmp_path_factory.mktemp("styled") / "run"
    succeeds(train(data, folder, *settings, "max_steps=3", "validation_samples=1", recipe=RECIPE))
    return folder


def test_every_network_and_input_trains(styled):
    output = (styled / "train.log").read_text(encoding="utf-8")
    assert "3 styles: Neutral (the mean), glad (4 clips), sad (3 clips)" in output
    assert "marked 'de'" in output
    assert "unspoken signs" in output
    last = metrics(styled)[-1]
    for name in ("duration_adversarial", "wavlm_adversarial", "wavlm_features"):
        assert last[f"train/{name}"] > 0 < last[f"val/{name}"]
    for name in ("model.safetensors", "training.safetensors"):
        files = (styled / f"checkpoints/step_{step}/{name}" for step in (2, 3))
        before, after = map(read_tensors, files)
        same = [key for key in before if torch.equal(before[key], after[key])]
        trained = ("inputs.", "steady_", "network/duration", "network/wavlm")
        assert [key for key in same if key.startswith(trained)] in ([], ["inputs.style.centre"])
    kinds = {path.stem.rpartition("_")[2] for path in styled.glob("samples/step_3/*.wav")}
    assert kinds == {"recording", "synthesised", "stochastic", "deterministic"}


def test_each_save_keeps_weights_that_speak_as_its_checkpoint_does(styled):
    kept = read_tensors(styled / "models/step_2/model.safetensors")
    assert not any("posterior" in name for name in kept)
    voices = (Voice.load(styled / kind / "step_2") for kind in ("models", "checkpoints"))
    assert torch.equal(*(voice.speak("はい", **QUIET) for voice in voices))


def test_it_resumes_exactly_without_computing_a_feature_again(
    styled, data, settings, tmp_path, monkeypatch
):
    folder = shutil.copytree(styled, tmp_path / "run")
    monkeypatch.setattr("data.cache.save_file", None)
    options = "max_steps=3", "resume_from=step_2", "dataset_params.loader_workers=1"
    output = succeeds(train(data, folder, *settings, *options, recipe=RECIPE))
    assert "models/step_3" in output  # set aside, with its checkpoint
    assert same_at_step(3, folder, styled)


def test_it_launches_on_two_processes_in_bf16_with_frozen_parts(styled, data, settings, tmp_path):
    frozen = ("inputs.bert.ja", "inputs.style", "decoder")
    options = [f"optimizer_params.freeze=[{', '.join(frozen)}]", f"pretrained_model={styled}"]
    options += ["max_steps=2", "gradient_accumulation_steps=2", "batch_size=1"]
    arguments = training_arguments(data, tmp_path, *settings, *options, recipe=RECIPE)
    launch = *two_processes(), "--mixed_precision=bf16"
    output = run_on_two_forks("train_vits.py", *arguments, launch=launch)
    assert "duration_discriminator, wavlm_discriminator" in output
    before, after = (model_weights(run) for run in (styled, tmp_path))
    moved = [name for name in before if not torch.equal(before[name], after[name])]
    assert "inputs.bert.zh.weight" in moved
    assert not [name for name in moved if name.startswith(frozen)]


def test_each_control_changes_the_speech_as_its_formula_says(styled, data):
    voice = Voice.load(styled)

    def speak(**controls):
        return voice.speak(peer.JAPANESE, **QUIET, **controls)

    plain = speak()
    for same in ({"style": "sad", "style_weight": 0}, {"assist_text": "元気", "assist_weight": 0}):
        assert torch.equal(speak(**same), plain)
    others = {"style": "sad"}, {"assist_text": "元気"}, {"sdp_ratio": 1.0}
    for other in others:
        assert not torch.equal(speak(**other), plain)
    assert voice.sentences("東京", "zh") != voice.sentences("東京", "ja")
    with pytest.raises(UserError, match="zh, cannot read"):
        speak(language="zh")
    clips = sorted(data.glob("raw/glad/*.wav"))
    mean = torch.stack([voice.style_vector(clip) for clip in clips]).mean(0)
    torch.testing.assert_close(voice.style_vector("glad"), mean, atol=0.01, rtol=0)
    neutral, glad = voice.style_vector(), voice.style_vector("glad")
    torch.testing.assert_close(voice.style_vector("glad", -2), neutral - 2 * (glad - neutral))
    assert voice.sentences("harbour", "en") == voice.sentences("cat", "en")
    assert voice.language(None, "東京") == "ja"  # the corpus's commonest
    long = voice.read(peer.JAPANESE * 30)
    assert [piece.symbols[-1] for piece in long] == ["."] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--style=sad", "--style-weight=2", "--assist-text=元気", "--sdp-ratio=1"], "Wrote"),
        (["--reference={}/raw/sad/1.wav", "--language=JP", "--dictionary={}/words.txt"], "Wrote"),
        (["--style=Sad"], "Did you mean 'sad'"),
        (["--language=de"], "It has: zh, ja, en"),
        (["--reference={}/esd.list"], "esd.list cannot be used"),
    ],
)
def test_synthesize_takes_the_controls(styled, data, tmp_path, options, message):
    options = [option.format(data) for option in options]
    result = call(synthesize.main, styled, "--text=はい", "-o", tmp_path / "a.wav", *options)
    assert message in result.output
    assert (tmp_path / "a.wav").exists() == (result.exit_code == 0) == (message == "Wrote")


@pytest.mark.parametrize("option", ["--style=sad", "--assist-text=Oh", "--sdp-ratio=1"])
def test_a_control_that_a_model_lacks_is_refused(trained, tmp_path, option):
    fails(call(synthesize.main, trained, "--text=Hi", "-o", tmp_path / "a.wav", option))


def without_berts(run, folder):
    """The run's model as Style-Bert-VITS2 can feed it, which rules out our small BERTs."""
    stored = read_model(run)
    fields = stored.card.model_dump()
    fields["model"]["inputs"]["bert"] = {}
    fields["feature_channels"] = {"style": 256}
    fields["text"]["merge_n"] = True
    weights = {name: tensor for name, tensor in stored.weights.items() if ".bert." not in name}
    write_model_files(folder, ModelCard.model_validate(fields), weights, **stored.notes)
    return folder


def test_the_export_loads_in_upstreams_class_and_reads_back(styled, tmp_path):
    from style_bert_vits2.models.hyper_parameters import HyperParameters
    from style_bert_vits2.models.infer import get_net_g

    out = tmp_path / "mine"
    options = "--format=style-bert-vits2", "-o", out
    error = fails(call(export.main, styled, *options))
    assert "model.inputs.bert.ja ku-nlp/deberta-v2-large-japanese-char-wwm" in error
    assert "text.merge_n true" in error
    assert not out.exists()

    model = without_berts(styled, tmp_path / "model")
    assert "--without-dictionary" in fails(call(export.main, model, *options))
    arguments = model, *options, "--without-dictionary"
    succeeds(call(export.main, *arguments))
    assert "harbour" not in (out / "config.json").read_text(encoding="utf-8")
    config = HyperParameters.load_from_json(out / "config.json")
    upstream = get_net_g(str(out / "mine_e1_s3.safetensors"), config.version, "cpu", config)
    assert "Kept" not in succeeds(call(export.main, *arguments))
    assert config.data.style2id == {"Neutral": 0, "glad": 1, "sad": 2}

    voice = Voice.load(model)
    tokens = torch.randint(112, (1, 15))
    lengths = torch.tensor([15])
    speaker = torch.tensor([0])
    style = voice.style_vector("sad")[None]
    extras = {"tones": tokens % 12, "languages": tokens % 3, "style": style}
    audio = voice.model.synthesize(tokens, lengths, speaker, extras=extras, **QUIET).audio
    bert = torch.randn(1, 1024, 15)
    inputs = tokens, lengths, speaker, tokens % 12, tokens % 3, bert, bert, bert, style
    with torch.no_grad():
        expected = upstream.infer(*inputs, noise_scale=0, noise_scale_w=0, sdp_ratio=0.2)[0]
    torch.testing.assert_close(audio, expected, atol=1e-5, rtol=0)
    voices = voice, Voice.load(out)
    spoken = (voice.speak("The bay.", language="en", style="sad", **QUIET) for voice in voices)
    torch.testing.assert_close(*spoken, atol=1e-5, rtol=0)


@pytest.mark.parametrize("start", ["base", "assets"])
def test_training_starts_from_upstreams_files(data, settings, tmp_path, start):
    folder, generator = peer.write_assets(tmp_path, jp_extra=True)
    if start == "base":
        folder = tmp_path / "models"
        classes = peer.classes(jp_extra=True)
        peer.save(generator, folder / "G_0.safetensors", without=("emb_g.",))
        durations = classes.DurationDiscriminator(16, 16, 3, 0.1, gin_channels=12)
        peer.save(durations, folder / "DUR_0.safetensors")
        peer.save(classes.WavLMDiscriminator(16, 3, 8), folder / "WD_0.safetensors")
        (tmp_path / "config.json").write_text(json.dumps(peer.peer_config(jp_extra=True)))
    rebuild = "rebuild={sentences: 2, posterior_layers: 1, posterior_steps: 2}"
    options = f"pretrained_model={folder}", "max_steps=1", rebuild, "validate_every=null"
    output = succeeds(train(data, tmp_path / "run", *settings, *options, recipe=RECIPE))
    assert ("Rebuilt posterior_encoder" in output) == (start == "assets")
    loaded = next(line for line in output.splitlines() if line.split()[:1] == ["Loaded"])
    assert ("duration_discriminator, wavlm_discriminator" in loaded) == (start == "base")
    assert "model.inputs.bert.ja is" in output  # another BERT than the voice's
    weight = model_weights(tmp_path / "run")["decoder.input.weight"]
    torch.testing.assert_close(weight, generator.dec.conv_pre.weight, atol=1e-3, rtol=0)
    assert read_card(tmp_path / "run/model").styles == ["Neutral", "glad", "sad"]


def test_new_inputs_change_nothing_until_they_are_trained(
    trained, corpus, bert, tmp_path, monkeypatch
):
    restore = Checkpoints.__init__

    def restore_and_save(checkpoints, *arguments):
        restore(checkpoints, *arguments)
        checkpoints.save()

    monkeypatch.setattr(Checkpoints, "__init__", restore_and_save)
    np.savez(tmp_path / "mine.npz", loud=np.arange(256.0), Neutral=np.ones(256))
    added = [
        "model.inputs={tones: true, languages: true, style: resemblyzer}",
        f"model.inputs.bert.en-us={bert}",
        *("model.text_encoder.speaker_layer=0", "model.duration_predictor=both"),
        *("text.other_languages=de", f"style_vectors={tmp_path / 'mine.npz'}"),
    ]
    folder = tmp_path / "run"
    output = succeeds(train(corpus, folder, f"pretrained_model={trained}", "max_steps=1", *added))
    assert "without effect at first: inputs.tones, inputs.languages, inputs.style" in output

    text = "Well, is the harbour near?"
    before = Voice.load(trained).speak(text, "bob", **QUIET)
    start, end = (Voice.load(folder / f"checkpoints/step_{step}") for step in (0, 1))
    assert torch.equal(start.speak(text, "bob", style="loud", **QUIET), before)
    loud, neutral = (end.speak(text, style=style, **QUIET) for style in ("loud", "Neutral"))
    assert not torch.equal(loud, neutral)
    assert end.card.style_vectors == [[1] * 256, list(range(256))]
    assert end.read("ich", "de")[0].phones[-1] == ("\u0327", 0, 1)


def test_folders_of_clips_with_their_transcripts_are_styles_of_one_speaker(tmp_path):
    for number, style in enumerate(["glad", "sad"] * 2):
        clip = write_clip(tmp_path / f"ann/raw/{style}/{number}.wav", SENTENCES[number])
        clip.with_suffix(".txt").write_text(SENTENCES[number])
    options = "dataset_params.sub_folders=styles", "model.inputs.style=resemblyzer", "max_steps=1"
    succeeds(train(tmp_path / "ann", tmp_path / "run", *options, "validate_every=null"))
    card = read_card(tmp_path / "run/model")
    assert (card.speakers, card.styles) == (["ann"], ["Neutral", "glad", "sad"])


def test_piper_gets_a_voice_in_one_style(corpus, tmp_path):
    np.savez(tmp_path / "mine.npz", loud=np.ones(256))
    options = [
        "model={flow_type: transformer, duration_predictor: both}",
        "model.inputs={tones: true, style: resemblyzer}",
        *("model.text_encoder.speaker_layer=0", f"style_vectors={tmp_path / 'mine.npz'}"),
    ]
    succeeds(train(corpus, tmp_path / "run", "max_steps=1", "synthesis.sdp_ratio=0.6", *options))
    out = tmp_path / "loud.onnx"
    succeeds(call(export.main, tmp_path / "run", "--format=piper", "--style=loud", "-o", out))
    expected = Voice.load(tmp_path / "run").speak("Hello.", style="loud", loudness=None, **QUIET)
    torch.testing.assert_close(Voice.load(out).speak("Hello.", loudness=None, **QUIET), expected)


def test_validation_and_the_bar_can_be_switched_off(corpus, tmp_path, monkeypatch):
    switches = "max_steps=1", "validate_every=null", "progress_bar=false"
    assert "10 to train on and 0 to validate on" in succeeds(train(corpus, tmp_path, *switches))
    assert "val/" not in (tmp_path / "metrics.jsonl").read_text()
    assert (tmp_path / "model").exists()
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert not shows_bars()
    assert "need validation" in train(corpus, tmp_path, *switches, "patience=2").output
