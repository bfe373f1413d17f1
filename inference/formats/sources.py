"""Finds what a MODEL argument names, on disk or on the hub, and reads it in whatever format."""

import json
from pathlib import Path
from typing import Any

from torch import Tensor

from inference.formats.adapter_files import is_adapter_file, read_adapter
from inference.formats.hifigan_files import (
    MODEL_TYPES,
    read_official_hifigan,
    read_speecht5_hifigan,
)
from inference.formats.hub import FILE_KINDS, companions, fetch, is_voice_file
from inference.formats.pickles import read_pickle
from inference.formats.style_bert_vits2.voices import TELLTALE, newest_voice, read_sbv2
from inference.formats.vits.checkpoints import read_original_checkpoint, read_piper_checkpoint
from inference.formats.vits.transformers_folders import read_transformers_vits
from utils.errors import UserError, some_of
from utils.files import read_text
from utils.model_folder import ADAPTER, CARD, WEIGHTS, find_model_folder, read_tensors
from utils.pretrained import Pretrained, read_own_model
from utils.settings import HUB


def read_model(source: Path | str, for_training: bool = False) -> Pretrained:
    """`for_training` adds the discriminator and the optimisers' state, where there are any."""
    path = _located(source, for_training)
    if is_adapter_file(path):
        return read_adapter(path, read_model)
    if path.is_dir() and not (path / "model" / CARD).exists():
        path = _voice_in(path)
    if path.suffix == ".json" and Path(path.stem).suffix in FILE_KINDS:
        path = path.with_suffix("")
    if path.is_file() and path.name in (CARD, WEIGHTS) and _is_sbv2(path.parent):
        return _read_file(path if path.name == WEIGHTS else newest_voice(path.parent), for_training)
    if is_voice_file(path.name) and not path.is_dir():
        return _read_file(path, for_training)
    folder = path.parent if path.is_file() else path
    described = _json(folder / CARD)
    if described.get("model_type") == "vits":
        return read_transformers_vits(folder)
    if described.get("model_type") in MODEL_TYPES:
        return read_speecht5_hifigan(folder)
    if path.is_file() and path.name != CARD and "hop_size" in described:  # a HiFi-GAN, renamed
        return _read_file(path, for_training)
    return read_own_model(path, for_training)


def read_adapted(base: str, adapter: Path | str) -> Pretrained:
    """`base` with an adapter: its file, or a run or model folder that holds one."""
    path = _located(adapter, False)
    path = find_model_folder(path) / ADAPTER if path.is_dir() else path
    if not is_adapter_file(path):
        raise UserError(f"{adapter} is no adapter. Its run has one, as model/{ADAPTER}.")
    return read_adapter(path, read_model, base)


def _located(source: Path | str, for_training: bool) -> Path:
    is_remote = str(source).startswith(HUB)
    return fetch(str(source), for_training) if is_remote else Path(source).expanduser()


def _voice_in(folder: Path) -> Path:
    """The folder itself if it is a model, or else the one voice file in it."""
    if {"format_version", "model_type"} & _json(folder / CARD).keys():
        return folder
    if _is_sbv2(folder) or (folder.name == "models" and _is_sbv2(folder.parent)):
        return newest_voice(folder)
    files = sorted(path for path in folder.iterdir() if is_voice_file(path.name) and path.is_file())
    files = [path for path in files if not path.name.startswith(("D_", "DUR_", "WD_", "."))]
    if len(files) > 1:
        raise UserError(
            f"{folder} holds several models. Name one: {some_of(p.name for p in files)}."
        )
    return files[0] if files else folder


def _read_file(path: Path, for_training: bool) -> Pretrained:
    if not path.is_file():
        raise UserError(f"{path} does not exist.")
    *configs, judges = (path.with_name(name) for name in companions(path.name))
    found = next((config for config in configs if config.is_file()), None)

    def config() -> Path:
        if found is None:
            raise UserError(f"{path} needs its config beside it, as {configs[0].name} or {CARD}.")
        return found

    if path.suffix == ".onnx":
        from inference.formats.piper.onnx_weights import read_piper_onnx  # onnx is slow to import

        return read_piper_onnx(path, config())
    content = {"model": read_tensors(path)} if path.suffix == ".safetensors" else read_pickle(path)
    if _has_tensors(content, "model", TELLTALE):
        return read_sbv2(path, content, for_training)
    if _has_tensors(content, "state_dict", "model_g."):
        return read_piper_checkpoint(path, content, found, for_training)
    has_judges = for_training and judges != path and judges.is_file()
    if _has_tensors(content, "model", "enc_p.") and path.suffix != ".safetensors":
        beside = read_pickle(judges) if has_judges else None
        return read_original_checkpoint(path, content, config(), beside)
    if _has_tensors(content, "generator", "conv_pre."):
        beside = read_pickle(judges) if has_judges else None
        return read_official_hifigan(path, content["generator"], config(), beside)
    raise UserError(
        f"{path} is neither a Piper checkpoint nor the generator (G_N.pth) of a VITS "
        "or a Style-Bert-VITS2, nor that (g_N) of a HiFi-GAN."
    )


def _is_sbv2(folder: Path) -> bool:
    data = _json(folder / CARD).get("data")
    return isinstance(data, dict) and bool({"style2id", "use_jp_extra"} & data.keys())


def _has_tensors(content: dict[str, Any], key: str, prefix: str) -> bool:
    tensors = content.get(key)
    return (
        isinstance(tensors, dict)
        and all(isinstance(n, str) and isinstance(t, Tensor) for n, t in tensors.items())
        and any(name.startswith(prefix) for name in tensors)
    )


def _json(path: Path) -> dict[str, Any]:
    """Enough to tell whose file it is. Its reader reports what is wrong with it."""
    try:
        content = json.loads(read_text(path))
    except (UserError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}
