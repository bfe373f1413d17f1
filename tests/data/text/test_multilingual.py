import operator
import re
from importlib import import_module

import pypinyin
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.layouts.detect import read_corpus
from data.text.front_ends import FrontEnd
from data.text.multilingual.english_numbers import written_out
from data.text.symbols import MULTILINGUAL_SYMBOLS
from utils.errors import UserError
from utils.settings import FIRST_TONES, DatasetSettings, TextSettings

TONE_COUNTS = {"zh": 6, "ja": 2, "en": 4}


def front_end(**settings):
    return FrontEnd(TextSettings(phonemizer="multilingual", **settings))


def phones(text, language, **settings):
    sentences = front_end(**settings).sentences(text, language)
    every_phone = (phone for sentence in sentences for phone in sentence.phones)
    return [(phone.symbol, phone.tone - FIRST_TONES[language]) for phone in every_phone]


def symbols_of(phones_with_tones):
    return [symbol for symbol, _ in phones_with_tones]


def written(text, language, **settings):
    return " ".join(f"{symbol}{tone}" for symbol, tone in phones(text, language, **settings))


def upstream_reading(text, language):
    """Phones with tones, and phones per character, without the two end marks."""
    peer = "style_bert_vits2.nlp." + {"ja": "japanese", "zh": "chinese"}[language]
    g2p = import_module(f"{peer}.g2p")
    with pytest.MonkeyPatch.context() as patch:
        characters = type("Characters", (), {"tokenize": list})
        patch.setattr("style_bert_vits2.nlp.bert_models.load_tokenizer", lambda _: characters)
        symbols, tones, counts = g2p.g2p(import_module(f"{peer}.normalizer").normalize_text(text))
    return list(zip(symbols, tones, strict=True))[1:-1], counts[1:-1]


def test_the_symbols_have_upstreams_ids():
    from style_bert_vits2.nlp import symbols

    assert list(MULTILINGUAL_SYMBOLS) == symbols.SYMBOLS
    for language, code in {"zh": "ZH", "ja": "JP", "en": "EN"}.items():
        assert FIRST_TONES[language] == symbols.LANGUAGE_TONE_START_MAP[code]
        assert list(FIRST_TONES).index(language) == symbols.LANGUAGE_ID_MAP[code]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Seven cats.", "s3 eh2 V3 ah1 n3 k3 ae2 t3 s3 .0"),
        ("“Don’t”; absolute!", "'0 d3 ow2 n3 t3 '0 ,0 ae2 b3 s3 ah1 l3 uw3 t3 !0"),
        ("blick's", "b3 l3 ih2 k3 s3"),
        ("zorb", "z3 ao2 r3 b3"),  # not in CMUdict
    ],
)
def test_english_has_stress_as_its_tone(text, expected):
    assert written(text, "en") == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("$1,250.50", "one thousand two hundred and fifty dollars and fifty cents"),
        ("£0.01 or $3 million", "one penny or three million dollars"),
        ("May 3rd, 1984", "May third, nineteen eighty four"),
        ("the 1990s", "the nineteen nineties"),
        ("10:05 a.m. or 9:00", "ten oh five ay em or nine o'clock"),
        ("-2.5% of 3/4", "minus two point five percent of three quarters"),
        ("Dr. No. 007 in 3D, etc.", "Doctor number zero zero seven in three D, et cetera."),
    ],
)
def test_english_numbers_are_written_out(text, words):
    assert written_out(text) == words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("箸が", "h1 a1 sh0 i0 g0 a0"),
        ("橋が", "h0 a0 sh1 i1 g0 a0"),
        ("端が", "h0 a0 sh1 i1 g1 a1"),
        ("切手", "k0 i0 q1 t1 e1"),
        ("ーあ、ー", "-0 a1 ,0 -0"),  # nothing before it to lengthen
    ],
)
def test_japanese_has_pitch_accent(text, expected):
    assert written(text, "ja") == expected


def test_the_moraic_nasal_can_be_merged():
    assert symbols_of(phones("本", "ja")) == ["h", "o", "N"]
    assert symbols_of(phones("本", "ja", merge_n=True)) == ["h", "o", "n"]


@pytest.mark.parametrize(
    ("language", "text", "spelt"),
    [
        ("ja", "１，２００円と3本", "千二百円と三本"),
        ("ja", "¥300、10:30", "三百円、十時三十分"),
        ("zh", "2023年有3.5%的人花了1,200元", "二零二三年有百分之三点五的人花了一千二百元"),
        ("ja", "-5度", "マイナス五度"),
        ("zh", "2024-03-05，气温-5℃", "二零二四年三月五日，气温负五摄氏度"),
        ("zh", "3½。138-1234-5678", "三又二分之一。一三八，一二三四，五六七八"),
        ("en", "1½ for $1.5M", "one and a half for one point five million dollars"),
        ("en", "A vitamin A, Q&A", "a vitamin ay, Q and ay"),
        ("zh", "2个，10:05，010", "两个，十点零五分，零一零"),
    ],
)
def test_numbers_are_read_as_their_words(language, text, spelt):
    assert phones(text, language) == phones(spelt, language)


@pytest.mark.parametrize(
    ("text", "tones"),
    [
        ("你好", "23"),
        ("展览馆", "223"),
        ("纸老虎", "323"),
        ("我很好", "323"),
        ("好，你", "303"),
        ("不是", "24"),
        ("不好", "43"),
        ("看不懂", "453"),
        ("一天", "41"),
        ("一样", "24"),
        ("一个", "25"),
        ("第一天", "411"),
        ("统一", "31"),
        ("看一看", "454"),
        ("妈妈的朋友们", "155255"),
    ],
)
def test_mandarin_tones_change_as_the_grammars_say(text, tones):
    words = front_end().sentences(text, "zh")[0].words
    assert "".join(str(word.phones[0].tone) for word in words) == tones


def test_every_mandarin_syllable_is_split_as_upstream_splits_it():
    common = b"".join(bytes([row, cell]) for row in range(0xB0, 0xD7) for cell in range(0xA1, 0xFF))
    letters = {pypinyin.lazy_pinyin(letter)[0]: letter for letter in common.decode("gb2312")}
    assert symbols_of(phones(letters.pop("yo"), "zh")) == ["y", "o"]  # upstream loses the y
    text = ",".join(letters.values())
    assert len(letters) >= 380
    assert symbols_of(phones(text, "zh")) == symbols_of(upstream_reading(text, "zh")[0])


def test_english_words_in_mandarin_keep_their_language():
    (sentence,) = front_end().sentences("用cat", "zh")
    assert sentence.symbols == ["y", "ong", "k", "ae", "t"]
    assert [phone.language for phone in sentence.phones] == [0, 0, 2, 2, 2]


@pytest.mark.parametrize(("folder", "language"), [("ja", "ja"), ("zh-CN", "zh")])
def test_common_voice_agrees_with_upstream(speech, folder, language):
    rows = read_corpus(speech / f"common_voice_{folder}", DatasetSettings())
    reader = front_end()
    same = []
    for row in rows:
        assert reader.language_for(row.text, row.language) == language
        assert not reader.unreadable(row.text, language)
        (sentence,) = reader.sentences(row.text, language)
        upstream, counts = upstream_reading(row.text, language)
        reading = phones(row.text, language)
        assert symbols_of(reading) == symbols_of(upstream)
        assert len("".join(word.text for word in sentence.words)) == len(counts)
        start = 0
        for word in sentence.words:
            assert len(word.phones) == sum(counts[start : start + len(word.text)])
            start += len(word.text)
        same += map(operator.eq, reading, upstream)
    assert len(rows) == 50
    assert sum(same) > 0.98 * len(same)


@given(
    st.sampled_from(list(FIRST_TONES)),
    st.text("aeTt'’s 019.,:$%-/\nあっんーャカ一不我們好嗯龘。「…♪éд\u0301\t²½", max_size=25),
)
def test_any_text_gives_known_phones_or_is_reported(language, text):
    reader = front_end()
    sentences, phonemes = reader.sentences(text, language), reader.phonemize(text, language)
    assert [sentence.symbols for sentence in sentences] == list(map(str.split, phonemes.sentences))
    for phone in (phone for sentence in sentences for phone in sentence.phones):
        phone_language = list(FIRST_TONES)[phone.language]
        assert phone.symbol in MULTILINGUAL_SYMBOLS
        assert 0 <= phone.tone - FIRST_TONES[phone_language] < TONE_COUNTS[phone_language]
    assert not re.search(r"\d", reader.unreadable(text, language))
    assert ("д" in text) == ("д" in reader.unreadable(text, language))
    assert ("♪" in text) == ("♪" in phonemes.unspoken)


def test_dictionary_entries_go_to_the_language_of_their_notation():
    entries = {"cat": "/D AO1 G/", "行": "/hang2/", "端": "/ハシ 1/", "Voxy": "/ボクシー 1/"}
    settings = {"dictionary": entries | {"ja:猫": "犬"}}
    assert written("Cat's cats", "en", **settings) == "d3 ao2 g3 z3 k3 ae2 t3 s3"
    assert written("行猫", "zh", **settings) == "h2 ang2 m1 ao1"
    assert written("端が", "ja", **settings) == written("箸が", "ja") != written("端が", "ja")
    assert written("Voxyと猫", "ja", **settings).startswith("b1 o1 k0 u0 sh0 i0 i0 t0 o0 i0 n1 u1")


@pytest.mark.parametrize("entry", ["/K AE T/", "/xyz1/", "/ハシ 3/", "//"])
def test_an_entry_in_no_notation_is_refused_by_name(entry):
    with pytest.raises(UserError, match="'word'"):
        front_end(dictionary={"word": entry})


def test_an_entry_takes_any_name_of_its_language_and_full_width_letters():
    assert phones("ＡＢＣ", "ja", dictionary={"JP:ABC": "りんご"}) == phones("りんご", "ja")


def test_another_language_is_refused():
    with pytest.raises(UserError, match=r"text\.language is 'de'"):
        front_end(language="de")
