"""Japanese: Open JTalk's phones, with the pitch accent as a low or a high tone."""

import os
import re
import sys
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from data.text.dictionary import WordList
from data.text.multilingual import numerals
from data.text.multilingual.phones import marks, phones
from data.text.sentences import Phone, Word

# Capitals are devoiced vowels. The table has no symbols for the rarest loan sounds.
_SYMBOLS = {"cl": "q", "kw": "k w", "gw": "g w", "fy": "hy"} | {v: v.lower() for v in "AIUEO"}
_NOT_SPOKEN = ("sp", "unk", "pau", "sil")
_ENTRY = re.compile(r"([ァ-ヴ][ァ-ヴー]*)(?: +(\d+))?")
_MONEY = {"¥": "円", "$": "ドル", "€": "ユーロ", "£": "ポンド"}
# Without a counter after it, a hyphen may divide an address or a telephone number.
_RANGE = re.compile(
    r"(?<![\d-])(\d++)(?:[~〜](?=\d)|[-–](?=[1-9][\d,]*+(?:[人個円年月日時分秒歳回本枚件度%]|ドル)))"
)
_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)} | {
    ord(narrow): ord(wide) for narrow, wide in zip(" -'\"~", "\u3000−’”〜", strict=True)
}


def is_kana(entry: str) -> bool:
    match = _ENTRY.fullmatch(entry)
    return match is not None and int(match[2] or 0) <= _morae(match[1])


def read(text: str, lexicon: WordList) -> list[Word]:
    import pyopenjtalk

    text = _normalised(text)
    # MeCab matches letter for letter, so it is given each entry as this text spells it.
    entries = tuple(sorted({(piece, entry) for piece, entry in lexicon.split(text) if entry}))
    words: list[Word] = []
    for part in re.findall(r".{1,500}$|.{1,500}[。!?、]|.{500}", text):  # its buffer is small
        analyser = _analyser(entries) if entries else None
        for item in pyopenjtalk.g2p_mapping_prosody(part, jtalk=analyser):
            word_phones = []
            for sound in item["phonemes"]:
                if sound["kind"] == "Phoneme" and sound["phoneme"] not in _NOT_SPOKEN:
                    symbols = _SYMBOLS.get(sound["phoneme"], sound["phoneme"]).split()
                    word_phones += phones("ja", symbols, tone=int(sound["pitch"] == "High"))
            if re.search("[ッン]ウ", item["read"]):
                word_phones = _with_u_restored(word_phones)
            surface = unicodedata.normalize("NFKC", item["surface"])
            words += [Word(surface, word_phones)] if word_phones else marks("ja", surface)
    return words


def in_kana(text: str) -> str:
    import pyopenjtalk

    return str(pyopenjtalk.g2p(_normalised(text), kana=True))


def _with_u_restored(word_phones: list[Phone]) -> list[Phone]:
    """Open JTalk may take う for the ending that lengthens a vowel, even after っ or ん."""
    restored = word_phones[:1]
    for before, phone in pairwise(word_phones):
        is_lengthening = phone.symbol == before.symbol and phone.symbol in ("q", "N")
        restored.append(phone._replace(symbol="u") if is_lengthening else phone)
    return restored


def _normalised(text: str) -> str:
    """Open JTalk reads plain numbers itself, with their counters."""
    text = numerals.with_operators_said(text, "ja")
    text = numerals.with_currencies_said(text, _MONEY)
    text = _RANGE.sub(r"\1から", text)
    text = re.sub(r"(?<![\dA-Za-z])[-−](?=\d)", "マイナス", text)
    text = re.sub(r"(?<![\d:])(\d\d?):([0-5]\d)(?![\d:])", _time, text)
    text = re.sub(r"(?<=[ぁ-ゖァ-ヺー])[~〜]+", lambda match: "ー" * len(match[0]), text)
    # A long-vowel mark with nothing before it to lengthen is a dash.
    return re.sub(r"(?<!\w)ー+", "-", text).replace("…", "...")


def _time(match: re.Match[str]) -> str:
    return f"{int(match[1])}時" + (f"{int(match[2])}分" if int(match[2]) else "")


def _morae(kana: str) -> int:
    return len(re.sub("[ァィゥェォャュョヮ]", "", kana))


@lru_cache(maxsize=16)
def _analyser(entries: tuple[tuple[str, str], ...]) -> Any:
    """An analyser that knows these words, so that what follows them gets the right pitch too."""
    import pyopenjtalk

    lines = []
    for word, entry in entries:
        kana, _, accent = entry.partition(" ")
        wide = word.translate(_FULL_WIDTH)
        pitch = f"{int(accent or 0)}/{_morae(kana)}"
        lines.append(f"{wide},,,-20000,名詞,固有名詞,一般,*,*,*,{wide},{kana},{kana},{pitch},*\n")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        source, built = Path(folder, "words.csv"), Path(folder, "words.dic")
        source.write_text("".join(lines), encoding="utf-8")
        with _without_output():  # MeCab draws a progress bar
            pyopenjtalk.mecab_dict_index(str(source), str(built))
        return pyopenjtalk.OpenJTalk(pyopenjtalk.OPEN_JTALK_DICT_DIR, os.fsencode(built), [True])


@contextmanager
def _without_output() -> Iterator[None]:
    sys.stdout.flush()
    screen = os.dup(1)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        yield
    finally:
        os.dup2(screen, 1)
        os.close(screen)
