"""Absurd sizes, in recipes and in stored models, are refused by name before they cost anything."""

import importlib
import json
import math
import re
import shutil
from types import SimpleNamespace

import pytest
import torch
from pydantic import ValidationError
from support import ROOT

from inference.aligning import Aligner
from inference.formats.foreign_json import Foreign, read_foreign_json
from inference.formats.sources import read_model
from inference.speechlm import networks
from inference.vocoder import Vocoder
from models.acoustic.model import build_acoustic
from models.quick.model import build_quick_voice
from models.vits.model import build_vits
from models.vocoders.building import build_vocoder
from training.recipes import recipe_kind
from utils import sizes
from utils.config import flatten, load_config
from utils.errors import UserError
from utils.model_folder import read_card

STORED = ROOT / "tests/formats"
# Keys that cost nothing by being huge: steps that may never come, caps on what there is, factors.
ANY_SIZE = re.compile(
    r"_every$|start|_ramp$|weight"
    r"|(alignment|max|bad|warmup|decay|drop|cycle|guidance|noise|average)_steps"
    r"|^(epochs|patience|seed|max_minutes|keep_checkpoints|validation_samples|sample_seconds)$"
    r"|clips$|max_grad_norm|top_k|max_characters|pauses\.(cost|bonus)|alpha|alignment_noise"
)


def recipe(name, *overrides):
    schema = importlib.import_module(f"train_{recipe_kind(name)}").Recipe
    return load_config(schema, ROOT / f"Configs/{name}.yml", overrides)


def first_number(value):
    return first_number(value[0]) if value and isinstance(value, list | tuple) else value


def replaced(values, keys, number):
    if isinstance(values, list | tuple):
        return [replaced(values[0], keys, number), *values[1:]]
    if keys and keys[0] not in values:  # the name of a part may hold a dot
        return replaced(values, [f"{keys[0]}.{keys[1]}", *keys[2:]], number)
    return values | {keys[0]: replaced(values[keys[0]], keys[1:], number)} if keys else number


def test_no_number_of_any_recipe_may_be_absurd():
    tried = set()
    for path in sorted(ROOT.glob("Configs/*.yml")):
        config = recipe(path.stem)
        values = config.model_dump()
        for key, value in flatten(values).items():
            if type(first_number(value)) not in (int, float) or key in tried:
                continue
            tried.add(key)
            absurd = [-1, math.nan, math.inf]
            if not ANY_SIZE.search(key):
                absurd += [10**9, 10**9 + 1]
            elif type(first_number(value)) is int and not re.search("drop_steps|loss_starts", key):
                absurd.append(10**400)
            for number in absurd:
                with pytest.raises(ValidationError) as raised:
                    type(config).model_validate(replaced(values, key.split("."), number))
                fault = raised.value.errors()[0]
                assert key.rpartition(".")[2] in f"{fault['loc']} {fault['msg']}", (key, number)
    assert len(tried) > 200


def test_the_sizes_of_a_cluster_pass():
    llama_405b = "{hidden_size: 16384, intermediate_size: 53248, num_hidden_layers: 126}"
    batches = "batch_size=8192", "gradient_accumulation_steps=2048", "max_row_tokens=1048576"
    config = recipe("speechlm", f"model.sizes={llama_405b}", *batches, "max_steps=1e12")
    assert (config.model.sizes["hidden_size"], config.max_steps) == (16384, 10**12)


@pytest.fixture
def memory(monkeypatch):
    """The machine's, whose `total` a test may change."""
    memory = SimpleNamespace(total=16e9)
    monkeypatch.setattr(sizes.psutil, "virtual_memory", lambda: memory)
    return memory


@pytest.mark.parametrize(
    ("folder", "build", "key"),
    [
        ("v5/run/checkpoints/step_2", build_vits, "hidden_channels"),
        ("v5/quick_run/checkpoints/step_2", build_quick_voice, "quick.channels"),
        ("v4/acoustic/conformer", build_acoustic, "channels"),
        ("v5/source_filter", build_vocoder, "source_filter.channels"),
        ("v3/hifigan", build_vocoder, "hifigan.channels"),
        ("v3/wavernn", build_vocoder, "wavernn.channels"),
    ],
)
def test_sizes_that_multiply_beyond_the_memory_are_named(memory, folder, build, key):
    card = read_card(STORED / folder)
    card = card.model_copy(update={"model": replaced(card.model, key.split("."), 60_000)})
    with pytest.raises(UserError, match=rf"has 16 GB of memory\. Lower model\.{key} \(60000\)"):
        build(card)


def test_a_large_network_that_fits_is_built_as_without_the_trial(memory, monkeypatch):
    card = read_card(STORED / "v3/vocos")
    card = card.model_copy(update={"model": replaced(card.model, ["vocos", "layers"], 20)})
    torch.manual_seed(0)
    weights = build_vocoder(card).state_dict()
    memory.total = 1000
    with pytest.raises(UserError, match=r"model\.vocos\.layers \(20\)"):
        build_vocoder(card)
    monkeypatch.setattr(sizes, "_raised_sizes", lambda *_: [])
    torch.manual_seed(0)
    torch.testing.assert_close(build_vocoder(card).state_dict(), weights, rtol=0, atol=0)


def language_model(folder):
    return networks.stored_transformer(str(folder), "MODEL")


@pytest.mark.parametrize(
    ("folder", "load", "key", "number", "expected"),
    [
        ("v2/attention", Aligner.load, "model.text_channels", 10**6, "text_channels: .* 65536"),
        ("v2/attention", Aligner.load, "model.text_channels", 60_000, r"text_channels \(60000"),
        ("v3/vocos", Vocoder.load, "model.vocos.layers", 10**9, "vocos.layers: .* 1024"),
        ("v3/vocos", Vocoder.load, "audio.n_fft", 2**30, "audio.n_fft: .* 65536"),
        *(
            ("v4/speechlm_run/checkpoints/step_2", language_model, *case)
            for case in [
                ("num_hidden_layers", 10**9, "num_hidden_layers is 1000000000"),
                ("num_attention_heads", 0, "num_attention_heads is 0"),
                ("rms_norm_eps", "small", "rms_norm_eps"),
                ("intermediate_size", 250_000, "Lower the sizes in the config.json"),
            ]
        ),
    ],
)
def test_a_stored_models_absurd_size_is_named(
    tmp_path, memory, folder, load, key, number, expected
):
    memory.total = 1e7
    shutil.copytree(STORED / folder, tmp_path, dirs_exist_ok=True)
    card = tmp_path / "config.json"
    card.write_text(json.dumps(replaced(json.loads(card.read_bytes()), key.split("."), number)))
    with pytest.raises(UserError, match=expected):
        load(tmp_path)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("[" * 100_000 + "]" * 100_000, "nested more than 50 deep"),
        ('{"a":' * 400 + "1" + "}" * 400, "nested more than 50 deep"),
        ("9" * 5000, "thousands of digits"),
        ("\n,", "line 2: not valid JSON"),
    ],
    ids=["deeper than the stack", "deep", "long number", "broken"],
)
@pytest.mark.parametrize(
    "read",
    [read_model, language_model, lambda folder: read_foreign_json(folder / "config.json", Foreign)],
    ids=["ours", "transformers", "foreign"],
)
def test_absurd_json_is_refused_by_name(tmp_path, read, value, expected):
    (tmp_path / "config.json").write_text(f'{{"format_version": 5, "model": {value}}}')
    with pytest.raises(UserError, match=rf"config\.json.*{expected}"):
        read(tmp_path)
