"""Recognition and transcription, with tiny recognisers whose words the tests decide."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
from support import ROOT

from data.audio.cutting import FRAME_SECONDS
from inference.language_codes import code_among
from inference.recognition import Recogniser
from inference.transcription import Transcription
from utils.errors import UserError

transformers = pytest.importorskip("transformers", reason="needs the transcribe extra")

RATE = 16000
GEORGIAN = "გამარჯობა მეგობარო"  # 52 bytes, and as many tokens here
SPECIALS = ["<|endoftext|>", "<|startoftranscript|>", "<|ka|>", "<|jw|>", "<|transcribe|>"]


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, int(seconds * RATE)).astype(np.float32)


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    """A Whisper whose tokens are bytes, with room for 76 of them."""
    from tokenizers.pre_tokenizers import ByteLevel

    folder = tmp_path_factory.mktemp("whisper")
    tokens = [*sorted(ByteLevel.alphabet()), *SPECIALS, "<|notimestamps|>"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = transformers.WhisperTokenizer(
        vocabulary, merges=[], additional_special_tokens=tokens[257:]
    )
    ids = {"pad_token_id": 256, "bos_token_id": 256, "eos_token_id": 256}
    ids["decoder_start_token_id"] = 257
    sizes = {"d_model": 6, "encoder_layers": 1, "decoder_layers": 1, "max_target_positions": 80}
    heads = {"encoder_attention_heads": 1, "decoder_attention_heads": 1}
    widths = {"encoder_ffn_dim": 4, "decoder_ffn_dim": 4, "vocab_size": len(tokens)}
    config = transformers.WhisperConfig(**sizes, **heads, **widths, **ids)
    model = transformers.WhisperForConditionalGeneration(config)
    model.generation_config = transformers.GenerationConfig(
        **ids,
        is_multilingual=True,
        lang_to_id={"<|ka|>": 258, "<|jw|>": 259},
        task_to_id={"transcribe": 260},
        no_timestamps_token_id=261,
    )
    for part in (model, tokenizer, transformers.WhisperFeatureExtractor()):
        part.save_pretrained(folder)
    return folder


def scripted(folder, language, monkeypatch, *texts):
    """A recogniser that is sure of the next of `texts` at each decoding, and its prompts."""
    recogniser = Recogniser(str(folder), language)
    generate = recogniser._model.generate
    remaining = iter(texts)
    prompts = []

    def generate_next_text(**options):
        script = [*recogniser._tokenizer.encode(next(remaining), add_special_tokens=False), 256]

        def force(tokens, scores):
            if tokens.shape[1] == 4:
                prompts.append(recogniser._tokenizer.convert_ids_to_tokens(tokens[0]))
            return scores.zero_().index_fill(1, torch.tensor(script[tokens.shape[1] - 4]), 1)

        return generate(**options, logits_processor=transformers.LogitsProcessorList([force]))

    monkeypatch.setattr(recogniser._model, "generate", generate_next_text)
    return recogniser, prompts


def test_writing_that_takes_many_tokens_comes_whole(whisper, monkeypatch):
    too_long = f"{GEORGIAN} {GEORGIAN}"
    recogniser, _ = scripted(whisper, "ka", monkeypatch, GEORGIAN, too_long, GEORGIAN, GEORGIAN)
    assert recogniser(noise(1.5), RATE) == GEORGIAN
    audio = np.concatenate([noise(2), np.zeros(RATE // 2, np.float32), noise(2)])
    assert recogniser.transcribe([(audio, RATE)]) == [too_long]


def test_a_loop_is_no_transcript_and_javanese_is_understood(whisper, monkeypatch):
    recogniser, prompts = scripted(whisper, "jv", monkeypatch, "la" * 36)
    assert recogniser.transcribe([(noise(0.1), RATE)]) == [None]
    assert prompts[0][1] == "<|jw|>"
    with pytest.raises(UserError, match="does not know the language 'de'"):
        Recogniser(str(whisper), "de")(noise(0.1), RATE)


def test_languages_are_found_under_whisper_s_and_mms_s_codes():
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    for language, name in [
        ("jv", "javanese"),
        ("fil", "tagalog"),
        ("iw", "hebrew"),
        ("nb", "norwegian"),
        ("cmn", "chinese"),
        ("yue", "cantonese"),
        ("pt-BR", "portuguese"),
        ("hin", "hindi"),
    ]:
        assert LANGUAGES[code_among(LANGUAGES, language)] == name
    assert code_among(["en", "zh"], "yue") == "zh"
    mms = {"en-us": "eng", "sw": "swh", "ms": "zlm", "no": "nob", "ur": "urd-script_arabic"}
    mms |= {"yue": "yue-script_traditional", "zh-cn": "cmn-script_simplified"}
    known = ["urd-script_latin", *mms.values()]
    assert {language: code_among(known, language) for language in mms} == mms


def write_wav2vec2(folder, letters):
    """A model that always hears one letter. With several languages, each has an adapter."""
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    convolutions = {"conv_dim": [4], "conv_stride": [400], "conv_kernel": [400]}
    adapters = {"adapter_attn_dim": 2, "do_stable_layer_norm": True} if len(letters) > 1 else {}
    config = transformers.Wav2Vec2Config(
        vocab_size=8, intermediate_size=4, **sizes, **convolutions, **adapters
    )
    model = transformers.Wav2Vec2ForCTC(config).requires_grad_(False)
    vocabularies = {}
    for number, (code, letter) in reversed(list(enumerate(letters.items()))):
        others = [token for token in "123" if token != "123"[number]]
        tokens = ["<pad>", "<s>", "</s>", "<unk>", "|", *others]
        tokens.insert(5 + number, letter)
        vocabularies[code] = {token: index for index, token in enumerate(tokens)}
        model.lm_head.bias.zero_()[5 + number] = 100
        if adapters:
            weights = {name: weight.data for name, weight in model._get_adapters().items()}
            safetensors.torch.save_file(weights, folder / f"adapter.{code}.safetensors")
    (folder / "vocab.json").write_text(
        json.dumps(vocabularies if adapters else vocabularies["eng"])
    )
    options = {"target_lang": "eng"} if adapters else {}
    tokenizer = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", **options)
    for part in (model, tokenizer, transformers.Wav2Vec2FeatureExtractor()):
        part.save_pretrained(folder)
    return str(folder)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_mms_hears_each_clip_through_the_adapter_of_its_language(tmp_path):
    recogniser = Recogniser(write_wav2vec2(tmp_path, {"eng": "w", "deu": "ß"}), "de")
    heard = [recogniser(noise(0.5), RATE, language) for language in (None, "en-us", "de")]
    assert heard == ["ß", "w", "ß"]


def test_a_wav2vec2_with_a_language_model_hears_long_audio(tmp_path):
    name = write_wav2vec2(tmp_path, {"eng": "w"})
    edit_json(tmp_path / "preprocessor_config.json", processor_class="Wav2Vec2ProcessorWithLM")
    assert Recogniser(name, "en")(noise(31), RATE) == "w w"


def test_a_recogniser_s_code_is_never_offered_to_run(tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "y")
    monkeypatch.setattr(
        "transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "code")
    )
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="never run"):
        Recogniser(str(tmp_path), "en")(noise(0.1), RATE)
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def transcribe(tmp_path, monkeypatch):
    """Transcribes a recording of noise, of a name and a seed, into two clips in `tmp_path/out`."""
    speech = np.repeat([1.0, 0.0, 1.0], int(1.2 / FRAME_SECONDS))
    monkeypatch.setattr("inference.transcription.speech_probabilities", lambda _: speech)

    def add(name, seed=0, texts=("One.", "Two.")):
        monkeypatch.setattr(Recogniser, "transcribe", lambda _, clips: texts[-len(clips) :])
        soundfile.write(tmp_path / f"{name}.wav", noise(4, seed), RATE)
        transcription = Transcription(tmp_path / "out", Recogniser("tiny", "en"), False)
        return transcription.add(tmp_path / f"{name}.wav")

    return add


def test_a_clip_without_an_end_is_left_blank_and_reported(transcribe, tmp_path):
    (fault,) = transcribe("talk", texts=("One.", None))
    assert "talk_0002" in fault
    assert (tmp_path / "out/metadata.csv").read_text() == "talk_0001|One.\ntalk_0002|\n"


def test_another_recording_of_the_same_name_and_size_is_noticed(transcribe):
    assert transcribe("talk") == transcribe("talk") == []
    with pytest.raises(UserError, match="another recording named talk"):
        transcribe("talk", seed=1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("wavs/more_0002.wav", "the user's clip"),
        ("metadata.csv", "talk_0001|One.\nmore_0001|The user's line.\n"),
        ("metadata.csv", "other|Another corpus's list.\n"),
        ("transcribed.json", '{"format_version": 1}'),
    ],
)
def test_the_user_s_files_are_neither_replaced_nor_added_to(transcribe, tmp_path, name, content):
    transcribe("talk")
    (tmp_path / "out" / name).write_text(content)
    before = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}
    with pytest.raises(UserError, match="ive --out a new folder"):
        transcribe("more")
    assert before == {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}


def test_recordings_may_lie_in_the_folder_unless_they_are_a_corpus(transcribe, tmp_path):
    (tmp_path / "out").mkdir()
    soundfile.write(tmp_path / "out/take.wav", noise(1), RATE)
    (tmp_path / "out/take.txt").write_text("A transcript.")
    with pytest.raises(UserError, match="holds a corpus already"):
        transcribe("talk")
    (tmp_path / "out/take.txt").unlink()
    assert transcribe("talk") == []


@pytest.mark.parametrize("version", [1, 2])
def test_an_interrupted_transcription_continues_and_keeps_edits(transcribe, tmp_path, version):
    out = tmp_path / "out"
    transcribe("talk")
    shutil.copy(ROOT / f"tests/formats/v5/transcribed_{version}.json", out / "transcribed.json")
    (out / "metadata.csv").write_text("talk_0001|Won.")
    clip = out / "wavs/talk_0002.wav"
    unedited = clip.read_bytes()
    clip.write_bytes(unedited[:-100])
    with pytest.raises(UserError, match="edited since"):
        transcribe("talk")
    assert clip.read_bytes() == unedited[:-100]
    clip.write_bytes(unedited)
    transcribe("talk")
    assert (out / "metadata.csv").read_text() == "talk_0001|Won.\ntalk_0002|Two.\n"
