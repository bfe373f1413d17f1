"""Finds what a MODEL argument names, on disk or on the hub, and reads it in whatever format."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from inference.formats import hub
from inference.formats.adapter_files import is_adapter_file, read_adapter
from inference.formats.hifigan_files import (
    SPEECHT5_TYPES,
    read_official_hifigan,
    read_speecht5_hifigan,
)
from inference.formats.licences import with_own_source
from inference.formats.pickles import read_pickle
from inference.formats.style_bert_vits2.model_files import TONE_TABLE, newest_voice, read_sbv2
from inference.formats.vits.checkpoints import read_original_checkpoint, read_piper_checkpoint
from inference.formats.vits.transformers_folders import read_transformers_vits
from utils.errors import UserError
from utils.files import read_json
from utils.model_folder import ADAPTER, CARD, WEIGHTS, find_model_folder, read_tensors
from utils.pretrained import Pretrained, read_own_model


def read_model(source: Path | str, for_training: bool = False) -> Pretrained:
    """Reads a model in any format. `for_training` adds any discriminators and optimiser state."""
    path = hub.local_path(source, for_training)
    model = _read_path(path, for_training)
    return replace(model, card=with_own_source(model.card, source, path))


def _read_path(path: Path, for_training: bool) -> Pretrained:
    if is_adapter_file(path):
        return read_adapter(path, read_model)
    if path.is_dir() and not (path / "model" / CARD).exists():
        path = _model_in(path)
    if path.suffix == ".json" and Path(path.stem).suffix in hub.MODEL_SUFFIXES:
        path = path.with_suffix("")
    if path.is_file() and path.name in (CARD, WEIGHTS) and _is_sbv2(path.parent):
        return _read_file(path if path.name == WEIGHTS else newest_voice(path.parent), for_training)
    if hub.is_model_file(path.name) and not path.is_dir():
        return _read_file(path, for_training)
    folder = path.parent if path.is_file() else path
    config = _peek_json(folder / CARD)
    if config.get("model_type") == "vits":
        return read_transformers_vits(folder)
    if config.get("model_type") in SPEECHT5_TYPES:
        return read_speecht5_hifigan(folder)
    if path.is_file() and path.name != CARD and "hop_size" in config:  # a HiFi-GAN, renamed
        return _read_file(path, for_training)
    return read_own_model(path, for_training)


def read_adapted(base: str, adapter: Path | str) -> Pretrained:
    """Reads `base` with an adapter: its file, or a run or model folder that holds one."""
    path = hub.local_path(adapter)
    path = find_model_folder(path) / ADAPTER if path.is_dir() else path
    if not is_adapter_file(path):
        raise UserError(f"{adapter} is no adapter. An adapter's run keeps it as model/{ADAPTER}.")
    return read_adapter(path, read_model, base)


def _model_in(folder: Path) -> Path:
    """The folder itself if it is a model, or else the one model file in it."""
    if {"format_version", "model_type"} & _peek_json(folder / CARD).keys():
        return folder
    if _is_sbv2(folder) or (folder.name == "models" and _is_sbv2(folder.parent)):
        return newest_voice(folder)
    name = hub.only_model_file(folder, (path.name for path in folder.iterdir() if path.is_file()))
    return folder / name if name else folder


def _read_file(path: Path, for_training: bool) -> Pretrained:
    """Reads another tool's model file, and tells whose it is by the names of its tensors."""
    if not path.is_file():
        raise UserError(f"{path} does not exist.")
    config_path = _first_beside(path, hub.config_names(path.name))

    def required_config() -> Path:
        if config_path is None:
            raise UserError(f"{path} needs its config beside it, as {path.name}.json or {CARD}.")
        return config_path

    def discriminator() -> dict[str, Any] | None:
        file = _first_beside(path, hub.discriminator_files(path.name)[:1])
        return read_pickle(file) if file and for_training else None

    if path.suffix == ".onnx":
        from inference.formats.piper.onnx_weights import read_piper_onnx  # onnx is slow to import

        return read_piper_onnx(path, required_config())
    content = {"model": read_tensors(path)} if path.suffix == ".safetensors" else read_pickle(path)
    if _has_tensors(content, "model", TONE_TABLE):
        return read_sbv2(path, content, for_training)
    if _has_tensors(content, "state_dict", "model_g."):
        return read_piper_checkpoint(path, content, required_config(), for_training)
    if _has_tensors(content, "model", "enc_p.") and path.suffix != ".safetensors":
        return read_original_checkpoint(path, content, required_config(), discriminator())
    if _has_tensors(content, "generator", "conv_pre."):
        return read_official_hifigan(path, content["generator"], required_config(), discriminator())
    raise UserError(
        f"{path} is neither a Piper checkpoint nor the generator (G_N.pth) of a VITS "
        "or a Style-Bert-VITS2, nor that (g_N) of a HiFi-GAN."
    )


def _first_beside(path: Path, names: list[str]) -> Path | None:
    return next((file for file in map(path.with_name, names) if file.is_file()), None)


def _is_sbv2(folder: Path) -> bool:
    data = _peek_json(folder / CARD).get("data")
    return isinstance(data, dict) and bool({"style2id", "use_jp_extra"} & data.keys())


def _has_tensors(content: dict[str, Any], key: str, prefix: str) -> bool:
    tensors = content.get(key)
    return (
        isinstance(tensors, dict)
        and all(isinstance(name, str) and isinstance(tensors[name], Tensor) for name in tensors)
        and any(name.startswith(prefix) for name in tensors)
    )


def _peek_json(path: Path) -> dict[str, Any]:
    """A JSON file's content, or `{}` if it is unreadable: its own reader will report why."""
    try:
        return read_json(path)
    except UserError:
        return {}
