from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import RATE, spoken, write_clip

from data.layouts.detect import read_corpus
from data.text.front_ends import FrontEnd
from data.text.sentences import Phone, Word
from inference.conditioning.bert import Bert
from inference.conditioning.style_encoders import style_encoder
from inference.conditioning.text_features import TextExtras, per_token_tensors
from models.vits.settings import InputSettings
from training.vits.styles import mean_styles, style_labels
from utils.errors import UserError
from utils.settings import DatasetSettings, TextSettings


def word(text, phones):
    return Word(text, [Phone("a")] * phones)


@pytest.mark.parametrize("has_offsets", [True, False])
def test_phones_are_spread_over_a_words_tokens_and_the_first_take_the_rest(bert, has_offsets):
    from transformers import AutoModel, AutoTokenizer

    reader = Bert(str(bert))
    tokenizer = AutoTokenizer.from_pretrained(bert)
    if not has_offsets:
        marks = {name: getattr(tokenizer, name) for name in ("cls_token_id", "sep_token_id")}
        slow = {"is_fast": False, "__call__": staticmethod(tokenizer), **marks}
        reader._tokenizer = type("Slow", (), slow)()
    states, rows = reader([word("ab", 5), word(" cde", 2), word(",", 0), word(" f", 1)])
    assert rows == [1, 1, 1, 2, 2, 3, 4, 7]
    inputs = tokenizer("ab cde, f", return_tensors="pt")
    layers = AutoModel.from_pretrained(bert)(**inputs, output_hidden_states=True).hidden_states
    np.testing.assert_allclose(states, layers[-3][0].detach(), atol=1e-6)


def test_a_text_longer_than_the_bert_takes_is_read_whole(bert):
    states, rows = Bert(str(bert))([word(" ab", 2)] * 300)
    assert (len(states), rows) == (602, list(range(1, 601)))


def test_multilingual_bert_serves_all_three_languages(speech):
    name = "google-bert/bert-base-multilingual-cased"
    front_end = FrontEnd(TextSettings(phonemizer="multilingual"))
    texts = {"en": ["Mr. Zorblax doesn't owe $5.", "Unbelievable!"]}
    for language, folder in (("ja", "ja"), ("zh", "zh-CN")):
        rows = read_corpus(speech / f"common_voice_{folder}", DatasetSettings())
        texts[language] = [row.text for row in rows]
    table = front_end.stock_symbols()
    inputs = InputSettings(bert=dict.fromkeys(texts, name))
    extras_of = TextExtras(inputs, table, front_end.settings.languages)
    for language, language_texts in texts.items():
        for text in language_texts:
            (sentence,) = front_end.sentences(text, language)
            arrays = extras_of([sentence])
            rows = arrays["rows"]
            tokens = table.encode(sentence.symbols)
            assert {len(tensor) for tensor in per_token_tensors(arrays).values()} == {len(tokens)}
            last = len(arrays[f"bert_{language}"]) - 1
            assert np.bincount(rows)[[0, last]].tolist() == [3, 2]  # the two end marks, with blanks
            assert (np.diff(rows) >= 0).all()


def labels_of(folder, **settings):
    rows = read_corpus(folder, DatasetSettings(**settings))
    return style_labels([SimpleNamespace(row=row, cache=folder) for row in rows])


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["raw/glad/a.wav|ann|EN", "raw/sad/x/b.wav|ann|EN", "raw/c.wav|ann|EN"],
            ["glad", "sad", None],
        ),
        (["raw/ann/glad/a.wav|ann|EN", "raw/bob/Neutral/b.wav|bob|EN"], ["glad", "neutral"]),
        (["raw/ann/a.wav|ann|EN", "raw/bob/b.wav|bob|EN"], [None, None]),
        (["raw/only/a.wav|ann|EN", "raw/only/b.wav|ann|EN"], [None, None]),
    ],
)
def test_sub_folders_name_styles(tmp_path, lines, expected):
    for line in lines:
        write_clip(tmp_path / line.split("|")[0])
    listed = (f"{line.removeprefix('raw/')}|Hello there.\n" for line in lines)
    (tmp_path / "esd.list").write_text("".join(listed))
    assert labels_of(tmp_path) == expected


def test_without_a_list_sub_folders_are_speakers_unless_the_config_says_styles(tmp_path):
    for style in ("glad", "sad"):
        write_clip(tmp_path / style / "a.wav").with_suffix(".txt").write_text("Hello there.")
    assert labels_of(tmp_path) == [None, None]
    assert labels_of(tmp_path, sub_folders="styles") == ["glad", "sad"]


def test_upstreams_phonemised_list_is_read(tmp_path):
    write_clip(tmp_path / "wavs" / "a.wav")
    line = "Data/x/wavs/a.wav|ann|JP|あ.|_ a . _|0 1 0 0|1 1 1 1\n"
    (tmp_path / "train.list").write_text(line, encoding="utf-8")
    (row,) = read_corpus(tmp_path / "train.list", DatasetSettings())
    assert (row.speaker, row.language, row.spoken) == ("ann", "ja", "あ.")


def test_neutral_is_the_mean_of_all_clips():
    styles = mean_styles(["sad", None, "glad", "sad"], np.array([[1.0], [2.0], [5.0], [8.0]]))
    means = [(name, float(vector[0])) for name, vector in styles.items()]
    assert means == [("Neutral", 4), ("glad", 5), ("sad", 4.5)]


def test_a_wespeaker_model_gets_kaldis_filter_banks_without_their_mean(tmp_path):
    from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

    class Spread(torch.nn.Module):
        def forward(self, feats):
            return feats.square().mean(1)

    path = tmp_path / "model.onnx"
    axes = {"feats": {1: "frames"}}
    example = (torch.zeros(1, 9, 80),)
    torch.onnx.export(
        Spread(), example, path, input_names=["feats"], dynamic_axes=axes, dynamo=False
    )
    audio = (spoken("Hello there.") + np.random.default_rng(0).normal(0, 1e-3)).astype("f")[:16000]
    filters = mel_filter_bank(257, 80, 20, 8000, 16000, None, "kaldi", True)
    banks = spectrogram(
        audio * 32768,
        window_function(400, "hamming", periodic=False),
        *(400, 160, 512, 2.0),
        center=False,
        preemphasis=0.97,
        mel_filters=filters,
        mel_floor=1.192092955078125e-07,
        log_mel="log",
        remove_dc_offset=True,
    )
    encode = style_encoder(str(path))
    np.testing.assert_allclose(encode(audio, 16000), banks.var(1), rtol=0.02)
    assert encode(audio[:10], RATE).shape == (80,)
    with pytest.raises(UserError, match=r"model\.inputs\.style"):
        style_encoder(str(tmp_path / "absent.onnx"))(audio, RATE)
