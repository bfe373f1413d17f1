import json
import pickle
import shutil

import onnx
import pytest
import torch
from foreign_models import (
    CORI,
    JOHN,
    LJSPEECH,
    assert_same_audio,
    onnx_audio,
    small_piper,
    write_original,
    write_piper_checkpoint,
    write_piper_config,
    write_piper_onnx,
    write_transformers,
)
from mock_hub import serving

from inference.formats.sources import read_model
from inference.formats.vits.checkpoints import ORIGINAL_SYMBOLS
from inference.formats.vits.names import discriminator_names, generator_names
from inference.voice import Voice
from utils.errors import UserError

TEXT = "Well, is the harbour near?"
QUIET = {"noise": 0, "duration_noise": 0, "loudness": None}


def refusal(source):
    with pytest.raises(UserError) as error:
        Voice.load(source)
    return error.value.message


@torch.no_grad()
def piper_audio(model, tokens, length_scale=1.0, speaker_id=None):
    ids = None if speaker_id is None else torch.tensor([speaker_id])
    inputs = torch.tensor([tokens]), torch.tensor([len(tokens)]), ids
    return model.model_g.infer(*inputs, 0.0, length_scale, 0.0)[0]


@pytest.mark.usefixtures("speech")
@pytest.mark.parametrize("address", [JOHN, LJSPEECH, CORI], ids=["john", "ljspeech", "cori"])
def test_a_published_piper_voice_matches_onnxruntime(address):
    voice = Voice.load(address)
    file = read_model(address).source
    assert voice.card.text.language == "en"
    for text in ("No.", TEXT):
        (tokens,) = voice.sentences(text)
        assert_same_audio(voice.speak(text, **QUIET), onnx_audio(file, tokens))


@pytest.mark.parametrize(
    "settings",
    [{"resblock": "1", "resblock_dilation_sizes": ((1, 3, 5), (1, 2, 4))}, {"use_sdp": False}],
    ids=["large decoder", "deterministic durations"],
)
def test_pipers_export_of_several_speakers_matches_onnxruntime(tmp_path, settings):
    file = tmp_path / "voice.onnx"
    write_piper_onnx(small_piper(3, **settings), file)
    write_piper_config(tmp_path / "voice.onnx.json", ["x", "y", "z"])
    graph = onnx.load(file)
    for number, node in enumerate(graph.graph.node):  # as torch named them before 1.13
        node.name = f"{node.op_type}_{number}"
    onnx.save(graph, file)
    voice = Voice.load(tmp_path)
    assert (voice.card.synthesis.noise, voice.card.text.language) == (0.5, "en-gb")
    (tokens,) = voice.sentences(TEXT)
    assert_same_audio(voice.speak(TEXT, "z", **QUIET), onnx_audio(file, tokens, 1.25, 2))


def test_a_piper_checkpoint_brings_all_that_training_needs(tmp_path):
    model = small_piper(2)
    file = tmp_path / "epoch=3-step=9.ckpt"
    optimizer = write_piper_checkpoint(model, file)
    assert "needs its config beside it" in refusal(file)

    write_piper_config(tmp_path / "config.json", ["x", "y"])
    voice = Voice.load(file)
    (tokens,) = voice.sentences(TEXT)
    assert_same_audio(voice.speak(TEXT, "y", **QUIET), piper_audio(model, tokens, 1.25, 1))

    stored = read_model(file, for_training=True)
    assert stored.weights.keys() == voice.model.state_dict().keys()
    generator = dict(model.model_g.named_parameters())
    for name, parameter in zip(generator_names(list(generator)), generator.values(), strict=True):
        moment = stored.training[f"optimizer/generator/{name}/exp_avg"]
        assert torch.equal(moment, optimizer.state[parameter]["exp_avg"])
    saved = model.model_d.state_dict()
    for name, tensor in zip(discriminator_names(list(saved)), saved.values(), strict=True):
        assert torch.equal(stored.network("discriminator")[name].flatten(), tensor.flatten())


@pytest.mark.parametrize("add_blank", [True, False])
def test_an_original_checkpoint_speaks_with_its_own_symbols(tmp_path, add_blank):
    model = small_piper(num_symbols=178)
    voice = Voice.load(write_original(model, tmp_path, add_blank=add_blank))
    assert len(ORIGINAL_SYMBOLS) == 178
    ids = [56, 156, 57, 135, 4]  # nˈoʊ.
    tokens = [0, *(token for symbol in ids for token in (symbol, 0))] if add_blank else ids
    assert voice.sentences("No.") == [tokens]
    assert_same_audio(voice.speak("No.", **QUIET), piper_audio(model, tokens))


@pytest.mark.parametrize(
    ("speakers", "settings"), [(1, {}), (3, {}), (1, {"use_stochastic_duration_prediction": False})]
)
def test_a_transformers_model_matches_its_own_class(tmp_path, speakers, settings):
    model, tokenizer = write_transformers(tmp_path, speakers, speaking_rate=0.8, **settings)
    voice = Voice.load(tmp_path)
    text = "Bär, it's a long-lost kite!"
    inputs = tokenizer(text, return_tensors="pt")
    assert voice.sentences(text) == inputs.input_ids.tolist()
    with torch.no_grad():
        expected = model(**inputs, speaker_id=2 if speakers > 1 else None).waveform
    assert voice.sample_rate == 16000
    assert_same_audio(voice.speak(text, "#2" if speakers > 1 else None, loudness=None), expected)


def test_an_original_checkpoint_with_symbols_of_its_own_must_list_them(tmp_path):
    assert 'as "symbols" in' in refusal(write_original(small_piper(num_symbols=200), tmp_path))


def test_an_original_checkpoint_reads_text_as_its_cleaners_do_or_is_refused(tmp_path):
    model = small_piper(num_symbols=178)
    file = write_original(model, tmp_path, text_cleaners=[], add_blank=False)
    assert Voice.load(file).sentences("Aa") == [[17, 43]]

    write_original(model, tmp_path, text_cleaners=["korean_cleaners", "basic_cleaners"])
    assert "text_cleaners has korean_cleaners" in refusal(file)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"phonemizer": "none"}))
    assert Voice.load(file).sentences("A a") == [[0, 17, 0, 43, 0]]


def test_romanian_is_respelt_as_its_tokenizer_does(tmp_path):
    model, tokenizer = write_transformers(tmp_path, language="ron")
    with torch.no_grad():
        expected = model(**tokenizer("țara", return_tensors="pt")).waveform
    assert_same_audio(Voice.load(tmp_path).speak("țara", loudness=None), expected)


def test_a_transformers_model_that_ours_would_not_match_is_refused(tmp_path):
    write_transformers(tmp_path, hidden_act="gelu")
    assert "config.json: hidden_act" in refusal(tmp_path)


class Trap:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return shutil.rmtree, (str(self.folder),)


@pytest.mark.parametrize("archive", [True, False])
def test_code_in_a_pickle_is_never_run(tmp_path, archive):
    file = write_original(small_piper(num_symbols=178), tmp_path)
    bait = tmp_path / "bait"
    bait.mkdir()
    content = torch.load(file) | {"extra": Trap(bait)}
    torch.save(content, file, _use_new_zipfile_serialization=archive)
    if archive:
        assert len(Voice.load(file).speak("No.")) > 0
    else:
        assert "loading it would run shutil.rmtree" in refusal(file)
    assert bait.exists()
    pickle.loads(pickle.dumps(Trap(bait)))
    assert not bait.exists()


@pytest.fixture(scope="module")
def piper_voice(tmp_path_factory):
    folder = tmp_path_factory.mktemp("piper")
    write_piper_onnx(small_piper(), folder / "voice.onnx")
    write_piper_config(folder / "voice.onnx.json")
    return folder


TWO_SPEAKERS = {"x": 0, "y": 1}
BAD_CONFIGS = {
    "voice.onnx.json: espeak: Field required": lambda config: config.pop("espeak"),
    "phoneme_type is 'pinyin'": lambda config: config.update(phoneme_type="pinyin"),
    "its vowel_clusters": lambda config: config.update(vowel_clusters=[["a", "ɪ"]]),
    "turns 'c' into ['k', 's']": lambda config: config.update(phoneme_map={"c": ["k", "s"]}),
    "vowel marks": lambda config: config["espeak"].update(voice="ar"),
    "does not for 'a'": lambda config: config["phoneme_id_map"].update(a=[14, 15]),
    "the ids 0, 1 and 2": lambda config: config["phoneme_id_map"].update({"^": [7]}),
    "256 symbols, but its config": lambda config: config["phoneme_id_map"].update({"¤": [300]}),
    "1 speaker, but its config names 2": lambda config: config.update(speaker_id_map=TWO_SPEAKERS),
}


def with_changed_config(piper_voice, folder, change):
    shutil.copy(piper_voice / "voice.onnx", folder)
    config = json.loads((piper_voice / "voice.onnx.json").read_text())
    change(config)
    (folder / "voice.onnx.json").write_text(json.dumps(config))
    return folder / "voice.onnx"


@pytest.mark.parametrize(("message", "change"), BAD_CONFIGS.items())
def test_a_config_that_cannot_be_followed_is_named(piper_voice, tmp_path, change, message):
    assert message in refusal(with_changed_config(piper_voice, tmp_path, change))


@pytest.mark.parametrize(("name", "phonemizer"), [("ESPEAK", "espeak"), ("TEXT", "characters")])
def test_a_phoneme_type_may_be_an_enums_name(piper_voice, tmp_path, name, phonemizer):
    def change(config):
        config["phoneme_type"] = f"PhonemeType.{name}"

    file = with_changed_config(piper_voice, tmp_path, change)
    assert read_model(file).card.text.phonemizer == phonemizer


def test_a_phoneme_map_is_applied(piper_voice, tmp_path):
    def change(config):
        config["phoneme_type"] = "text"
        config["phoneme_map"] = {"c": ["k"], "k": ["t"], "ж": ["z"]}  # ж has no id

    file = with_changed_config(piper_voice, tmp_path, change)
    voice = Voice.load(file)
    (tokens,) = voice.sentences("katz")
    assert_same_audio(voice.speak("cakж", **QUIET), onnx_audio(file, tokens, 1.25))


def test_missing_and_damaged_files_are_named(piper_voice, tmp_path):
    file = tmp_path / "voice.onnx"
    assert "voice.onnx does not exist" in refusal(file)
    file.write_bytes((piper_voice / "voice.onnx").read_bytes()[:5000])
    assert "needs its config beside it, as voice.onnx.json" in refusal(file)
    shutil.copy(piper_voice / "voice.onnx.json", tmp_path)
    assert "cut short" in refusal(file)
    file.write_bytes(b"")
    assert "no VITS model that we know" in refusal(file)
    (tmp_path / "G_1.pth").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "G_1.pth cannot be read" in refusal(tmp_path / "G_1.pth")
    assert "holds several models" in refusal(tmp_path)
    torch.save({"model": {"discriminators.0.bias": torch.ones(1)}}, tmp_path / "D_1.pth")
    assert "nor the generator" in refusal(tmp_path / "D_1.pth")


def test_a_hub_address_fetches_a_file_or_a_folder(piper_voice, trained, tmp_path, monkeypatch):
    shutil.copytree(piper_voice, tmp_path / "hub/en")
    shutil.copytree(trained / "model", tmp_path / "hub/run/model")
    write_transformers(tmp_path / "hub")
    with serving(monkeypatch, tmp_path / "cache") as hub:
        hub.publish(tmp_path / "hub")
        assert Voice.load("hf://me/voices/en").card.text.language == "en-gb"
        assert Voice.load("hf://me/voices").card.text.phonemizer == "letters"
        assert Voice.load("hf://me/voices/run").card.speakers == ["ann", "bob"]
