"""espeak-ng from the espeakng-loader wheel, called directly.

Its clause boundaries decide where punctuation goes, and it speaks the demo corpus; the wrapper
libraries offer neither.
"""

import atexit
import ctypes
import re
import shutil
import tempfile
import threading
from functools import cache, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import espeakng_loader
import numpy as np

from utils.errors import UserError, suggestion

SAMPLE_RATE = 22050

# From espeak-ng's speak_lib.h.
_SYNCHRONOUS, _DO_NOT_EXIT, _UTF8, _IPA = 2, 0x8000, 1, 2
DIVIDER = "\t"  # between the phonemes of a word, in these two notations
DIVIDED_NAMES = ord(DIVIDER) << 8  # espeak-ng's names for its phonemes, in ASCII
DIVIDED_IPA = DIVIDED_NAMES | _IPA
_SynthCallback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p
)
_MAX_DATA_PATH = 140  # bytes; a longer path overflows espeak-ng's buffer and is ignored

_lock = threading.Lock()  # the library keeps its state in globals


class Clause(NamedTuple):
    phonemes: str  # IPA, with "(xx)" where espeak-ng switches language
    text: str


class _Voice(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("languages", ctypes.c_void_p), ("id", ctypes.c_char_p))


def version() -> str:
    return f"espeak-ng {_library().espeak_Info(None).decode()}"


def has_voice(language: str) -> bool:
    return bool(_voice_file(language))


@cache
def voice_name(language: str) -> str:
    """The name by which espeak-ng itself finds a language's voice: `en` for `en-gb`."""
    with _lock:
        _use_voice(language)
    return Path(_voice_file(language)).name.lower()


def clauses(text: str, language: str, notation: int = _IPA) -> list[Clause]:
    """The text's clauses, as espeak-ng divides and pronounces them."""
    encoded = re.sub(r"[\0\x01]", " ", text).encode()  # one ends the text, one starts a command
    buffer = ctypes.create_string_buffer(encoded)
    cursor = ctypes.c_void_p(ctypes.addressof(buffer))
    found = []
    start = 0
    with _lock:
        _use_voice(language)
        while cursor.value:
            phonemes = _library().espeak_TextToPhonemes(ctypes.byref(cursor), _UTF8, notation)
            if cursor.value:  # it has read one character of the next clause
                clause = encoded[start : cursor.value - ctypes.addressof(buffer)].decode()[:-1]
            else:
                clause = encoded[start:].decode()
            start += len(clause.encode())
            found.append(Clause((phonemes or b"").decode(errors="replace"), clause))
    return found


def is_vowel(name: str) -> bool:
    """Whether one of `DIVIDED_NAMES` is a syllable's vowel. `@-` is only a short transition."""
    return re.match(r"[',]?(?!@-)j?[aeiouyAEIOUVWY@&038]", name) is not None


def speak(text: str, voice: str) -> np.ndarray:
    """16-bit `(samples,)` at `SAMPLE_RATE`. `voice` may name a variant, as in `en-us+f3`."""
    chunks = []

    def collect(samples: "ctypes._Pointer[ctypes.c_short]", count: int, _: int) -> int:
        if count > 0:
            chunks.append(np.ctypeslib.as_array(samples, (count,)).copy())
        return 0

    callback = _SynthCallback(collect)
    encoded = text.encode()
    with _lock:
        _use_voice(voice)
        _library().espeak_SetSynthCallback(callback)
        size = ctypes.c_size_t(len(encoded) + 1)
        _library().espeak_Synth(encoded, size, 0, 0, 0, _UTF8, None, None)
    return np.concatenate(chunks)


@lru_cache(maxsize=1)  # the library keeps the voice until another is set
def _use_voice(name: str) -> None:
    _, plus, variant = name.partition("+")
    voice = _voice_file(name)
    if not voice or _library().espeak_SetVoiceByName(f"{voice}{plus}{variant}".encode()):
        raise UserError(
            f"text.language: espeak-ng has no language '{name}'.{suggestion(name, _voices())} "
            "For a language that it lacks, set text.phonemizer to characters."
        )


def _voice_file(name: str) -> str:
    return _voices().get(name.partition("+")[0].lower().replace("_", "-"), "")


@cache
def _voices() -> dict[str, str]:
    """Each language code with the file of the voice that suits it best."""
    voices = _library().espeak_ListVoices(None)
    offers = []
    for pointer in takewhile(bool, voices):  # the array ends with a null pointer
        voice = pointer.contents
        file = voice.id.decode()
        offers.append((0, Path(file).name.lower(), file))
        address = voice.languages  # pairs of a priority byte and a code, until a zero priority
        while priority := ctypes.string_at(address, 1)[0]:
            code = ctypes.string_at(address + 1)
            offers.append((priority, code.decode().lower(), file))
            address += len(code) + 2
    return {code: file for _, code, file in sorted(offers, reverse=True)}


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(espeakng_loader.get_library_path())
    library.espeak_Info.restype = library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    library.espeak_ListVoices.restype = ctypes.POINTER(ctypes.POINTER(_Voice))
    data = Path(espeakng_loader.get_data_path())
    if len(bytes(data)) > _MAX_DATA_PATH:
        shorter = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, shorter, ignore_errors=True)
        data = shutil.copytree(data, Path(shorter, data.name))
    if library.espeak_Initialize(_SYNCHRONOUS, 0, bytes(data), _DO_NOT_EXIT) != SAMPLE_RATE:
        raise UserError(f"espeak-ng cannot read {data}. Reinstall espeakng-loader.")
    return library
