"""Writes a model as a Style-Bert-VITS2 `model_assets/<name>` folder."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data.cache import digest
from inference.formats.export_files import COMMAND, export_card, voice_facts, without_dictionary
from inference.formats.foreign_json import read_foreign_json
from inference.formats.style_bert_vits2.config import (
    BERT_CHANNELS,
    BERTS,
    STYLE_CHANNELS,
    STYLE_ENCODER,
    STYLE_VECTORS,
    Sbv2Config,
    is_jp_extra,
    sbv2_config,
)
from inference.formats.style_bert_vits2.model_files import newest_voice
from inference.formats.style_bert_vits2.names import sbv2_name
from inference.formats.style_bert_vits2.style_files import read_style_vectors
from inference.formats.vits.names import DIRECTION
from inference.voice import Voice
from models.vits.model import POSTERIOR_ENCODER, SYMBOL_TABLE, build_vits
from models.vits.settings import VitsSettings
from utils.console import logger
from utils.errors import UserError, some_of
from utils.files import read_json
from utils.model_folder import CARD, write_tensors
from utils.names import model_name
from utils.outputs import OutputFolder, safe_stem

EXPORT_CARD = "MODEL_CARD.md"
_LANGUAGE_CODES = {"zh": "ZH", "ja": "JP", "en": "EN"}


def export_sbv2(voice: Voice, folder: Path, epoch: int, step: int) -> Path:
    """Returns the path of the weights. Earlier weights and edited styles in `folder` are kept."""
    card = voice.card
    sizes = VitsSettings.model_validate(card.model)
    name = folder.resolve().name
    weights_name = f"{safe_stem(name)}_e{epoch}_s{step}.safetensors"
    styles = dict(zip(card.styles, np.array(card.style_vectors, np.float32), strict=True))
    styles = styles or {"Neutral": np.zeros(STYLE_CHANNELS, np.float32)}
    config = sbv2_config(without_dictionary(card), name, list(styles))
    config["voxloop"]["styles"] = {style: digest(styles[style].tolist()) for style in styles}

    outputs = OutputFolder(folder, COMMAND)
    _refuse_another_model(folder, config)
    edited_styles = _edited_styles(outputs, config)
    shared_files = [] if edited_styles else [CARD, STYLE_VECTORS]
    file_names = [*shared_files, EXPORT_CARD, weights_name]
    outputs.refuse_replacing(file_names)
    tensors = _sbv2_tensors(voice, sizes) | {"iteration": torch.tensor([epoch])}
    with ExitStack() as files:
        aside = {file: files.enter_context(outputs.writing(file)) for file in file_names}
        write_tensors(aside[weights_name], tensors)
        text = _export_card(voice, sizes, name, weights_name, edited_styles or list(styles))
        aside[EXPORT_CARD].write_text(text, encoding="utf-8")
        if shared_files:
            aside[CARD].write_text(json.dumps(config, ensure_ascii=False, indent=2), "utf-8")
            with aside[STYLE_VECTORS].open("wb") as stream:  # np.save adds .npy to a path
                np.save(stream, np.stack(list(styles.values())))
    if edited_styles:
        logger.info(f"Kept your {CARD} and {STYLE_VECTORS}, with {some_of(edited_styles)}.")
    newest = newest_voice(folder)
    if newest.name != weights_name:
        logger.warning(f"{folder} as a MODEL means {newest.name}, which has a higher step.")
    return folder / weights_name


def _refuse_another_model(folder: Path, config: Mapping[str, Any]) -> None:
    """Stops unless the new weights and those in `folder` can share one config."""
    if not (folder / CARD).exists():
        return
    earlier = read_foreign_json(folder / CARD, Sbv2Config)
    wanted = Sbv2Config.model_validate(config)
    content = read_json(folder / CARD)
    if not (
        earlier.voxloop.card
        and all(content.get(key) == config[key] for key in ("model", "version"))
        and earlier.data.audio() == wanted.data.audio()
        and earlier.data.spk2id == wanted.data.spk2id
    ):
        raise UserError(f"-o {folder} holds another model. Choose a new folder.")


def _edited_styles(outputs: OutputFolder, config: Mapping[str, Any]) -> list[str]:
    """The styles in a config and style vectors that the user edited, if both still suit the model.

    Style-Bert-VITS2's style editor rewrites these two files, so edits are ordinary here.
    """
    files = [outputs.folder / CARD, outputs.folder / STYLE_VECTORS]
    is_edited = any(outputs.belongs_to_user(file.name) for file in files)
    if not (is_edited and all(file.exists() for file in files)):
        return []
    earlier = read_foreign_json(outputs.folder / CARD, Sbv2Config)
    wanted = Sbv2Config.model_validate(config).voxloop
    if (earlier.voxloop.styles, earlier.voxloop.inputs) != (wanted.styles, wanted.inputs):
        return []
    return list(read_style_vectors(outputs.folder / STYLE_VECTORS, earlier.data.style2id))


def _export_card(
    voice: Voice, sizes: VitsSettings, name: str, weights_name: str, styles: Sequence[str]
) -> str:
    language = voice.language(None)
    facts = voice_facts(voice.card, language)
    facts |= {"Styles": ", ".join(styles), "Weights": f"`{weights_name}`"}
    settings = voice.card.synthesis
    usage = (
        "Put this folder in Style-Bert-VITS2's `model_assets/`. That program reads no settings for "
        f"speaking from it, so choose the language `{_LANGUAGE_CODES[language]}`, "
        f"`sdp_ratio={settings.sdp_ratio:g}`, `noise={settings.noise:g}`, "
        f"`noise_w={settings.duration_noise:g}` and `length={1 / settings.speed:g}`."
    )
    if model_name(sizes.inputs.style or "") != model_name(STYLE_ENCODER):
        usage += " Choose styles by name: the model did not learn that program's style encoder."
    return export_card(name, "A text-to-speech voice for Style-Bert-VITS2.", facts, usage)


def _sbv2_tensors(voice: Voice, sizes: VitsSettings) -> dict[str, Tensor]:
    """Every tensor that Style-Bert-VITS2 expects. Those that the model lacks are inert zeros."""
    card = voice.card
    jp_extra = is_jp_extra(sizes)
    berts = {"ja": BERTS["ja"]} if jp_extra else BERTS
    full_sizes = sizes.model_dump()
    full_sizes["lone_speaker_vector"] = True
    full_sizes["inputs"] = {"tones": True, "languages": True, "bert": berts, "style": STYLE_ENCODER}
    full_sizes["text_encoder"]["speaker_layer"] = 2
    channels = {f"bert_{language}": BERT_CHANNELS for language in berts} | {"style": STYLE_CHANNELS}
    target = build_vits(card.model_copy(update={"model": full_sizes, "feature_channels": channels}))

    trained = voice.model.state_dict()
    tensors = {}
    for name, fresh in target.state_dict().items():
        tensor = trained.get(name, fresh if name.endswith(DIRECTION) else torch.zeros_like(fresh))
        if not name.startswith(POSTERIOR_ENCODER):
            tensors[name] = tensor
    tensors[SYMBOL_TABLE] = tensors[SYMBOL_TABLE][: len(card.symbols)]
    shift = tensors["inputs.style.weight"] @ tensors.pop("inputs.style.centre")
    tensors["inputs.style.bias"] = tensors["inputs.style.bias"] - shift
    blocks = len(sizes.decoder.resblock_kernels)
    has_pairs = sizes.decoder.resblock_type == 1
    return {sbv2_name(name, jp_extra, blocks, has_pairs): tensors[name] for name in tensors}
