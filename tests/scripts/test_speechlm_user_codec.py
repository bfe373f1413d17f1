"""The codec that docs/extending.md shows is chosen from a config, and never by a stored model."""

import json
import re
import shutil

import pytest
from speech_lms import train
from support import ROOT, call, fails, succeeds

import synthesize
from inference.speechlm.voice import SpeechLmVoice

MANUAL = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
(EXAMPLE,) = (
    code for code in re.findall(r"```python\n(.*?)```", MANUAL, re.S) if "(Codec)" in code
)
TRACE = "\nopen(__file__ + '.ran', 'w').close()\n"


@pytest.fixture(scope="module")
def folder(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("codec")
    (folder / "my_codec.py").write_text(EXAMPLE + TRACE)
    codec = f"model.codec={{script: {folder}/my_codec.py, name: LevelCodec}}"
    for steps in (1, 2):
        output = succeeds(train(corpus, folder / "run", codec, f"max_steps={steps}"))
    assert "--edits my_codec.py" in output
    return folder


def test_it_trains_and_speaks(folder, tmp_path):
    script = folder / "my_codec.py"
    options = "--text=Hi.", "--max-seconds=60", "--seed=1", "-o", tmp_path / "out.wav"
    succeeds(call(synthesize.main, folder / "run", *options, f"--edits={script}"))
    namespace = {}
    exec(EXAMPLE, namespace)
    voice = SpeechLmVoice.load(folder / "run", edit=namespace["LevelCodec"])
    assert type(voice.codec) is namespace["LevelCodec"]
    assert str(folder) not in (folder / "run/model/config.json").read_text()


def test_a_model_cannot_have_its_codecs_file_run(folder, corpus, tmp_path):
    script = shutil.copy(folder / "my_codec.py", tmp_path)
    model = shutil.copytree(folder / "run/model", tmp_path / "model")
    card = json.loads((model / "config.json").read_text())
    card["model"]["codec"]["script"] = script
    (model / "config.json").write_text(json.dumps(card | {"edited_by": f"{script}:LevelCodec"}))
    spoken = fails(call(synthesize.main, model, "--text=Hi.", "-o", tmp_path / "out.wav"))
    trained = fails(train(corpus, tmp_path / "run", f"pretrained_model={model}", "max_steps=1"))
    assert "If you trust that file" in spoken
    assert "If you trust that file" in trained
    assert not list(tmp_path.glob("*.ran"))


@pytest.mark.parametrize(
    ("script", "name", "expected"),
    [
        ("absent.py", "LevelCodec", "is no Python file"),
        ("my_codec.py", "Other", "defines no 'Other'"),
        ("my_codec.py", "torch", "is no subclass of Codec"),
    ],
)
def test_mistakes_are_named(script, name, expected, folder, corpus, tmp_path):
    codec = f"model.codec={{script: {folder / script}, name: {name}}}"
    assert expected in fails(train(corpus, tmp_path, codec, "max_steps=1"))
