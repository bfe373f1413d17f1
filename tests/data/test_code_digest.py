"""Which edits change a digest, and so make a cache compute its features again."""

import importlib
import sys

import pytest
from support import run

from data import code_digest as code_digest_module
from data.clips import cached
from data.code_digest import code_digest
from data.features import AudioFeatures, TextFeatures
from data.quality.checks import prepare_clips
from data.text.front_ends import FrontEnd
from utils.settings import CorpusSettings

SOURCES = {
    "edited_helpers": """
LIMIT = 10
def clamp(x): return min(x, LIMIT)
def spare(): return "spare helper"
""",
    "edited_late": """
def late(x): return x - 11
def spare(): return "spare late"
""",
    "edited_main": """
import functools, numpy, re
import edited_helpers
from data.cache import Features

GAIN = 12
VOWELS = {"a", "e", "i", "o"}
TABLE = {"double": lambda x: x * 13}
PATTERN = re.compile("x{14}")
WINDOW = numpy.ones(26)
UNUSED = "spare constant"
MEMO, seen, model = {}, [], None

class Base:
    def inherited(self): return 15

class Scale(Base):
    OFFSETS = [16]
    def __init__(self, factor):
        self.factor, self.loaded = factor, None
    def __call__(self, x):
        self.loaded = True
        return x * self.factor
    @property
    def size(self): return 17
    @staticmethod
    def static(): return 18

@functools.cache
def helper(x, shift=19):
    global model
    model = model or Scale(1)
    MEMO[x] = x
    seen.append(x)
    return helper(x - 1) if x > 99 else [x + 20 + shift for _ in VOWELS]

def make(width, clips):
    calls = 0
    def compute(clip, power=1):
        '''A docstring.'''
        nonlocal calls
        from edited_late import late
        calls += 1
        helper(len(clips)), TABLE, PATTERN, WINDOW, power in {"p", "q", "r"}
        return Features({"value": late(edited_helpers.clamp(GAIN)) + width + 21})
    return compute

compute = make(22, ["spare data"])
instance = Scale(23)
callables = functools.partial(compute, power=24), instance, Scale(25).inherited
""",
}


@pytest.fixture
def load(tmp_path_factory, monkeypatch):
    def load(old="", new=""):
        """Imports the sources from a new folder, with `old` replaced by `new`."""
        assert any(old in source for source in SOURCES.values())
        folder = tmp_path_factory.mktemp("code")
        for name, source in SOURCES.items():
            (folder / f"{name}.py").write_text(source.replace(old, new))
            sys.modules.pop(name, None)
        monkeypatch.syspath_prepend(folder)
        return importlib.import_module("edited_main")

    return load


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((str(number), "77") for number in range(10, 27)),
        ("min(", "max("),
        ("+ width", "- width"),
        ('"o"', '"u"'),
        ('"q"', '"s"'),
    ],
)
def test_an_edit_to_anything_that_is_reached_changes_the_digest(load, old, new):
    assert code_digest(*load().callables) != code_digest(*load(old, new).callables)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"spare', '"other'),
        ("'''A docstring.'''", "# A comment."),
        ("GAIN = 12", "def added(): pass\n\n\nGAIN = 12"),
    ],
)
def test_an_unrelated_edit_keeps_the_digest(load, old, new):
    assert code_digest(*load().callables) == code_digest(*load(old, new).callables)


def test_running_the_code_keeps_the_digest(load):
    module = load()
    before = code_digest(*module.callables)
    module.compute("clip")
    module.instance(1)
    assert code_digest(*module.callables) == before


def test_an_installed_copy_is_followed_and_other_libraries_are_not(monkeypatch, tmp_path):
    is_user_file = code_digest_module._is_user_file.__wrapped__
    monkeypatch.setattr(code_digest_module, "_PROJECT", tmp_path / "site-packages/voxloop")
    assert is_user_file(str(tmp_path / "site-packages/voxloop/data/features.py"))
    assert not is_user_file(str(tmp_path / "site-packages/numpy/fft.py"))
    monkeypatch.setattr(code_digest_module, "_PROJECT", tmp_path)
    assert not is_user_file(str(tmp_path / ".venv/lib/site-packages/numpy/fft.py"))


PRINT_DIGEST = """
import os, sys
sys.path.insert(0, os.getcwd())
import edited_main
from data.code_digest import code_digest
from data.features import AudioFeatures, TextFeatures
from data.text.front_ends import FrontEnd
from utils.settings import TextSettings

if sys.argv[1] == "1":
    FrontEnd(TextSettings()).phonemize("Using espeak-ng changes its module's state.")
print(code_digest(*edited_main.callables, AudioFeatures, TextFeatures, FrontEnd))
"""


def test_processes_with_different_hash_seeds_agree(tmp_path, monkeypatch):
    for name, source in (SOURCES | {"print_digest": PRINT_DIGEST}).items():
        (tmp_path / f"{name}.py").write_text(source)
    digests = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        digests.add(run(tmp_path / "print_digest.py", seed))
    assert len(digests) == 1


def test_cached_features_are_computed_again_only_after_an_edit(load, corpus):
    clip = prepare_clips([corpus], CorpusSettings(), None).clips[0]

    def value_and_calls(module):
        return cached([clip], "edited", {}, module.compute)[clip.row].facts["value"], module.seen

    assert value_and_calls(load()) == (42, [1])
    assert value_and_calls(load()) == (42, [])
    assert value_and_calls(load("LIMIT = 10", "LIMIT = 9")) == (41, [1])


@pytest.mark.parametrize(
    ("constant", "value", "kind"),
    [
        ("data.audio.measurements._SPEECH_RANGE_DB", 30, "audio"),
        ("data.text.multilingual.sandhi._PARTICLES", "", "text"),
    ],
)
def test_an_edit_changes_the_key_of_the_audio_or_the_text(monkeypatch, constant, value, kind):
    config = CorpusSettings()

    def keys():
        return {
            "audio": AudioFeatures(22050, config.dataset_params).depends_on,
            "text": TextFeatures(FrontEnd(config.text)).depends_on,
        }

    before = keys()
    monkeypatch.setattr(constant, value)
    assert [name for name, key in keys().items() if key != before[name]] == [kind]


def test_a_lazy_object_is_not_woken():
    class Lazy:
        __slots__ = ()

        def __getattr__(self, name):
            raise RuntimeError("It is not built yet.")

    def reader_of(value):
        return lambda: value

    assert code_digest(reader_of(Lazy())) != code_digest(reader_of(None))
