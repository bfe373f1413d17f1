"""Style-Bert-VITS2's voices in `model_assets/<name>`, and its checkpoints in `Data/<name>`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data.text.symbols import MULTILINGUAL_SYMBOLS
from inference.formats.foreign_json import by_id, read_foreign_json
from inference.formats.pickles import read_pickle
from inference.formats.style_bert_vits2.config import (
    BERTS,
    STYLE_ENCODER,
    STYLE_VECTORS,
    Sbv2Config,
)
from inference.formats.style_bert_vits2.names import (
    DURATION_DISCRIMINATOR,
    WAVLM_DISCRIMINATOR,
    our_names,
)
from inference.formats.style_bert_vits2.style_files import read_style_vectors
from inference.formats.vits.checkpoints import adam_moments, with_discriminator
from inference.formats.vits.names import MAGNITUDE, renamed
from inference.formats.vits.weights import vits_from
from models.vits.model import SYMBOL_TABLE
from utils.checkpoint_format import prefixed
from utils.console import logger
from utils.errors import UserError
from utils.model_folder import CARD, read_tensors
from utils.pretrained import Pretrained

TONE_TABLE = "enc_p.tone_emb.weight"  # no other VITS has it
_BASE_MODEL = "G_0"  # published without a config, speakers or styles, to be trained further
_SYNTHESIS = {"noise": 0.6, "duration_noise": 0.8, "sdp_ratio": 0.2}


def newest_voice(folder: Path) -> Path:
    """The generator with the highest step in a Style-Bert-VITS2 folder."""
    files = [
        path
        for pattern in ("*.safetensors", "G_*.pth", "models/G_*.safetensors", "models/G_*.pth")
        for path in folder.glob(pattern)
        if not re.fullmatch(r"\..*|(D|DUR|WD)_\d+", path.stem)
    ]
    if not files:
        raise UserError(f"{folder} has Style-Bert-VITS2's {CARD}, but no .safetensors or G_N.pth.")
    newest = max(files, key=lambda path: (_step_in_name(path), path.name))
    if len(files) > 1:
        logger.info(f"Of the {len(files)} models in {folder}, taking {newest.name}")
    return newest


def _step_in_name(path: Path) -> int:
    numbers = re.findall(r"\d+", path.stem)
    return int(numbers[-1]) if numbers else 0


def _tensors_in(content: Mapping[str, Any]) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in content["model"].items() if name != "iteration"}


def read_sbv2(path: Path, content: Mapping[str, Any], for_training: bool) -> Pretrained:
    """`content` has the file's tensors under `model`, and perhaps an `optimizer`."""
    tensors = _tensors_in(content)
    jp_extra = "enc_p.ja_bert_proj.weight" not in tensors
    names = our_names(list(tensors), jp_extra)
    weights = dict(zip(names, tensors.values(), strict=True))
    config = _read_config(path, for_training)
    if not config.data.add_blank:
        raise UserError(f"The config of {path} has add_blank false, which we do not read.")
    try:
        inputs, channels = _adapt_inputs(path, weights, config)
        speakers = _speaker_names(path, weights, config, for_training)
        symbol_rows = len(weights[SYMBOL_TABLE])
    except KeyError as error:
        raise UserError(f"{path} is no model that we know: it lacks {error}.") from None
    if symbol_rows != len(MULTILINGUAL_SYMBOLS):
        raise UserError(
            f"{path} has {symbol_rows} symbols, not Style-Bert-VITS2's "
            f"{len(MULTILINGUAL_SYMBOLS)}, and no file names them. Use the program that trained it."
        )

    styles = {}
    if inputs["style"] and path.with_name(STYLE_VECTORS).exists():
        styles = read_style_vectors(path.with_name(STYLE_VECTORS), config.data.style2id)
    elif inputs["style"] and not for_training:  # training takes the styles from its corpus
        raise UserError(
            f"{path} needs its {STYLE_VECTORS} beside it to speak, with the {CARD} that names "
            "those styles. Style-Bert-VITS2 keeps both in model_assets/<name>."
        )
    fields: dict[str, Any] = {
        "audio": config.data.audio(),
        "text": {"phonemizer": "multilingual", "language": "ja", "merge_n": not jp_extra},
        "synthesis": _SYNTHESIS,
    } | config.voxloop.card
    fields |= {
        "symbols": MULTILINGUAL_SYMBOLS,
        "token_layout": "framed",
        "speakers": speakers,
        "styles": list(styles),
        "style_vectors": [vector.tolist() for vector in styles.values()],
        "feature_channels": channels,
    }
    decoder = config.model.upsample_rates, config.model.resblock_dilation_sizes
    voice = vits_from(path, weights, *decoder, {"inputs": inputs}, **fields)
    if not for_training:
        return voice
    moments = _moments("generator", names, content.get("optimizer"), voice.weights, path)
    return _with_discriminators(replace(voice, training=moments), path)


def _read_config(path: Path, for_training: bool) -> Sbv2Config:
    folders = [path.parent, path.parent.parent] if path.parent.name == "models" else [path.parent]
    for folder in folders:
        if (folder / CARD).is_file():
            return read_foreign_json(folder / CARD, Sbv2Config)
    if not (for_training and path.stem == _BASE_MODEL):
        raise UserError(f"{path} needs its {CARD} beside it.")
    logger.info(f"{path} has no {CARD}, like the published base models, so it gets their settings.")
    return Sbv2Config()


def _adapt_inputs(
    path: Path, weights: dict[str, Tensor], config: Sbv2Config
) -> tuple[dict[str, Any], dict[str, int]]:
    """Returns `model.inputs` and `feature_channels`, and changes `weights` to match them.

    Our export adds input layers, and has padded narrow ones. Both are undone here.
    """
    berts = {
        language: _local_bert(name, path)
        for language, name in BERTS.items()
        if f"inputs.bert.{language}.weight" in weights
    }
    defaults = {"tones": True, "languages": True, "bert": berts, "style": STYLE_ENCODER}
    inputs: dict[str, Any] = defaults | (config.voxloop.inputs or {})
    inputs["bert"] = {
        language: berts[language] if bert == BERTS[language] else bert
        for language, bert in inputs["bert"].items()
    }
    keys = {f"bert_{language}": f"inputs.bert.{language}.weight" for language in inputs["bert"]}
    if inputs["style"]:
        keys["style"] = "inputs.style.weight"
    unpadded_channels = config.voxloop.card.get("feature_channels", {})
    channels = {}
    for feature, key in keys.items():
        weights[key] = weights[key][:, : unpadded_channels.get(feature)]
        channels[feature] = weights[key].shape[1]
    weights["inputs.style.centre"] = torch.zeros(channels.get("style", 0))
    unused = [f"inputs.{name}." for name in ("tones", "languages", "style") if not inputs[name]]
    unused += [f"inputs.bert.{language}." for language in berts if language not in inputs["bert"]]
    for name in [name for name in weights if name.startswith(tuple(unused))]:
        del weights[name]
    return inputs, channels


def _local_bert(hub_name: str, model_path: Path) -> str:
    """The BERT's folder in a Style-Bert-VITS2 checkout around the model, or else `hub_name`."""
    for root in model_path.absolute().parents[2:4]:
        folder = root / "bert" / hub_name.split("/")[1]
        if (folder / "model.safetensors").exists() or (folder / "pytorch_model.bin").exists():
            return str(folder)
    return hub_name


def _speaker_names(
    path: Path, weights: dict[str, Tensor], config: Sbv2Config, for_training: bool
) -> list[str]:
    if "speakers.weight" not in weights:  # a base model may come without
        if not for_training:
            raise UserError(f"{path} has no speakers, so it can only be a pretrained_model.")
        logger.info(f"{path} has no speakers, so the first starts as a vector of zeros.")
        weights["speakers.weight"] = torch.zeros(1, weights["decoder.speaker.weight"].shape[1])
    rows = len(weights["speakers.weight"])
    # Beside a base model, the config names the speakers who are yet to be trained.
    if path.name.startswith("G_") and len(by_id(config.data.spk2id)) != rows:
        return by_id({}, rows)
    return by_id(config.data.spk2id, rows)


def _with_discriminators(voice: Pretrained, path: Path) -> Pretrained:
    """Adds the discriminators of any `D_N`, `DUR_N` and `WD_N` that lie beside `G_N`."""

    def read_beside(prefix: str) -> dict[str, Any]:
        file = path.with_name(prefix + path.name[1:])
        if not (path.name.startswith("G_") and file.is_file()):
            return {"model": {}}
        content = read_pickle(file) if file.suffix == ".pth" else {"model": read_tensors(file)}
        if not (isinstance(content.get("model"), dict) and content["model"]):
            raise UserError(f"{file} holds no discriminator.")
        return content | {"model": _tensors_in(content)}

    waveform = read_beside("D")
    voice = with_discriminator(voice, waveform["model"], waveform.get("optimizer"), path)
    training, sections = dict(voice.training), dict(voice.sections)
    for network, content, rules in (
        ("duration_discriminator", read_beside("DUR"), DURATION_DISCRIMINATOR),
        ("wavlm_discriminator", read_beside("WD"), WAVLM_DISCRIMINATOR),
    ):
        tensors = content["model"]
        weights = {renamed(name, rules): tensor.float() for name, tensor in tensors.items()}
        names = list(weights)
        if f"input.{MAGNITUDE}" in weights:
            sections[network] = {"channels": len(weights[f"input.{MAGNITUDE}"])}
        elif any(".lstm." in name for name in names):
            sections[network] = {"kind": "lstm"}
        elif weights:  # the standard kind builds a speaker's layer and never uses it
            sections[network] = {"kind": "conv"}
            weights = {name: tensor for name, tensor in weights.items() if "speaker" not in name}
        training |= prefixed(f"network/{network}/", weights)
        training |= _moments(network, names, content.get("optimizer"), weights, path)
    return replace(voice, training=training, sections=sections)


def _moments(
    network: str, names: list[str], optimizer: Any, weights: Mapping[str, Tensor], path: Path
) -> dict[str, Tensor]:
    """Adam's state for one network, or nothing if it cannot be matched to the tensors."""
    if optimizer and len(optimizer["param_groups"][0]["params"]) != len(names):
        logger.warning(f"{path}: parts were frozen, so its {network}'s moments cannot be placed.")
        return {}
    return adam_moments(network, names, optimizer, weights)
