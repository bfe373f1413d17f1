"""Loading a model never runs its code, and reads no file outside its folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from support import ROOT

from inference.conditioning.bert import Bert
from inference.conditioning.style_encoders import style_encoder
from inference.frozen_models import from_pretrained, frozen_model
from utils.errors import UserError

CLASSES = ["AutoConfig", "AutoModel", "AutoModelForCausalLM", "AutoTokenizer", "AutoProcessor"]


def edit_config(folder, **keys):
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | keys))


@pytest.mark.parametrize("class_name", CLASSES)
def test_code_is_not_run_for_a_user_who_would_agree(class_name, tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "y")
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    auto_map = dict.fromkeys(CLASSES, "custom.Custom") | {"AutoTokenizer": ["custom.Custom", None]}
    for name in ("config.json", "tokenizer_config.json"):
        (tmp_path / name).write_text(json.dumps({"model_type": "custom", "auto_map": auto_map}))
    with pytest.raises(UserError, match=r"needs code of its own, which is never run"):
        from_pretrained(class_name, str(tmp_path), "key")
    assert not (tmp_path / "ran").exists()


def test_a_config_cannot_choose_a_kernel_from_the_hub(bert, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "bert")
    edit_config(folder, attn_implementation="someone/kernel")
    assert frozen_model(str(folder), "key").config._attn_implementation == "sdpa"


def test_a_loaded_model_takes_no_kernels_from_the_hub(bert):
    assert not frozen_model(str(bert), "bert").train().use_kernels


def test_pickled_weights_that_name_a_function_are_refused(bert, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    shutil.copy(bert / "config.json", tmp_path)
    torch.save({"weight": Touch()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match="never run"):
        frozen_model(str(tmp_path), "key")
    assert not (tmp_path / "ran").exists()


def test_an_onnx_model_reads_no_file_outside_its_folder(tmp_path):
    np.ones(80, np.float32).tofile(tmp_path / "other")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 15]> '
        "graph (float[1, N, 80] x) => (float[1, N, 80] y) { y = Add(x, w) }"
    )
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[80], data_location=1)
    weight.external_data.add(key="location", value="../other")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/a.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(UserError, match="External data"):
        style_encoder(str(tmp_path / "model/a.onnx"))(np.ones(8000, np.float32), 16000)


def test_a_model_in_the_home_folder_is_found_by_its_stored_name(bert, monkeypatch):
    monkeypatch.setenv("HOME", str(bert.parent))
    assert Bert(f"~/{bert.name}").mean("Hello").shape == (Bert(str(bert)).channels(),)


def test_every_load_by_transformers_says_not_to_trust_the_model():
    for path in (*ROOT.glob("inference/**/*.py"), *ROOT.glob("training/**/*.py")):
        source = path.read_text(encoding="utf-8")
        assert source.count(".from_pretrained(") <= source.count("trust_remote_code=False"), path
