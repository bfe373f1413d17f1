"""Writes a model as a Style-Bert-VITS2 `model_assets/<name>` folder."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from data.cache import digest
from data.text.symbols import MULTILINGUAL_SYMBOLS
from inference.formats.foreign_json import read_foreign_json
from inference.formats.style_bert_vits2.config import (
    BERT_CHANNELS,
    BERTS,
    FLOW_LAYERS,
    STYLE_CHANNELS,
    STYLE_ENCODER,
    STYLE_VECTORS,
    Sbv2Config,
    sbv2_config,
)
from inference.formats.style_bert_vits2.model_files import newest_voice
from inference.formats.style_bert_vits2.names import sbv2_name
from inference.formats.style_bert_vits2.style_files import read_style_vectors
from inference.formats.vits.names import DIRECTION
from models.vits.model import POSTERIOR_ENCODER, SYMBOL_TABLE, Vits, build_vits
from models.vits.settings import InputSettings, VitsSettings
from utils.console import logger
from utils.errors import UserError, some_of
from utils.files import read_json, written_aside
from utils.model_folder import CARD, ModelCard, write_tensors
from utils.names import model_name


def export_sbv2(vits: Vits, card: ModelCard, folder: Path, epoch: int, step: int) -> Path:
    """Returns the path of the weights. Earlier weights and edited styles in `folder` are kept."""
    sizes = VitsSettings.model_validate(card.model)
    jp_extra = sizes.flow_layers == FLOW_LAYERS[True]
    if needs := _unmet_needs(card, sizes, jp_extra):
        raise UserError(
            f"Style-Bert-VITS2 cannot build this model. It needs {'; '.join(needs)}.\n"
            "Train with Configs/style_bert_vits2_standard.yml or style_bert_vits2_jp_extra.yml."
        )
    for mismatch in _input_mismatches(card, sizes.inputs, jp_extra):
        logger.warning(mismatch)
    model_styles = dict(zip(card.styles, np.array(card.style_vectors, np.float32), strict=True))
    model_styles = model_styles or {"Neutral": np.zeros(STYLE_CHANNELS, np.float32)}
    styles = model_styles | _edited_styles(folder, sbv2_config(card, "", [], jp_extra))
    blocks = len(sizes.decoder.resblock_kernels)
    has_pairs = sizes.decoder.resblock_type == 1
    tensors = {
        sbv2_name(name, jp_extra, blocks, has_pairs): tensor
        for name, tensor in _complete_tensors(vits, card, sizes, jp_extra).items()
    }
    name = folder.resolve().name
    file = f"{name}_e{epoch}_s{step}.safetensors"
    with written_aside(folder) as aside:
        aside.mkdir()
        config = sbv2_config(card, name, list(styles), jp_extra)
        digests = {style: digest(vector.tolist()) for style, vector in model_styles.items()}
        config["voxloop"]["styles"] = digests
        text = json.dumps(config, ensure_ascii=False, indent=2)
        (aside / CARD).write_text(text, encoding="utf-8")
        np.save(aside / STYLE_VECTORS, np.stack(list(styles.values())))
        write_tensors(aside / file, tensors | {"iteration": torch.tensor([epoch])})
    newest = newest_voice(folder)
    if newest.name != file:
        logger.warning(f"{folder} as a MODEL means {newest.name}, which has a higher step.")
    return folder / file


def _unmet_needs(card: ModelCard, sizes: VitsSettings, jp_extra: bool) -> list[str]:
    encoder = sizes.text_encoder
    widths = card.feature_channels
    symbols = tuple(card.symbols), card.token_layout, card.text.phonemizer
    units = 3 if sizes.decoder.resblock_type == 1 else 2
    needs = {
        f"{units} in each of model.decoder.resblock_dilations": all(
            len(block) == units for block in sizes.decoder.resblock_dilations
        ),
        "text.phonemizer multilingual": symbols == (MULTILINGUAL_SYMBOLS, "framed", "multilingual"),
        "model.flow_type transformer": sizes.flow_type == "transformer",
        "model.flow_couplings 4": sizes.flow_couplings == 4,
        "model.flow_layers 4, or 6 for JP-Extra": sizes.flow_layers in FLOW_LAYERS.values(),
        "model.duration_predictor both": sizes.duration_predictor == "both",
        "model.text_encoder.layers 3 or more": encoder.layers > 2,
        "model.text_encoder.speaker_layer 2": encoder.speaker_layer in (None, 2),
        "a BERT for ja alone in JP-Extra": not (jp_extra and sizes.inputs.bert.keys() - {"ja"}),
        f"BERTs of {BERT_CHANNELS} channels at most": max([0, *widths.values()]) <= BERT_CHANNELS,
        f"styles of {STYLE_CHANNELS} channels": widths.get("style") in (None, STYLE_CHANNELS),
    }
    return [need for need, is_met in needs.items() if not is_met]


def _input_mismatches(card: ModelCard, inputs: InputSettings, jp_extra: bool) -> Iterator[str]:
    """Warnings of where Style-Bert-VITS2 will feed the model other inputs than training did."""
    other_berts = set()
    for language, bert in inputs.bert.items():
        if model_name(bert) != model_name(BERTS[language]):
            other_berts.add(bert)
    if other_berts:
        yield (
            f"The model was trained on {some_of(sorted(other_berts))}, and Style-Bert-VITS2 feeds "
            "it the features of its own BERTs: the export loads there, but will not speak "
            "properly. Configs/style_bert_vits2_standard.yml trains on those BERTs."
        )
    if inputs.style and model_name(inputs.style) != model_name(STYLE_ENCODER):
        yield "Style-Bert-VITS2 has another style encoder: use named styles, not reference clips."
    if card.text.merge_n == jp_extra:
        yield f"Style-Bert-VITS2 reads Japanese with text.merge_n {str(not jp_extra).lower()}."
    if card.text.dictionary:
        yield "Style-Bert-VITS2 does not use the model's pronunciation dictionary."


def _edited_styles(folder: Path, wanted: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The styles that a user changed or added in an earlier export of the same model."""
    if not (folder / CARD).exists():
        return {}
    config = read_foreign_json(folder / CARD, Sbv2Config)
    is_alike = read_json(folder / CARD).get("model") == wanted["model"]
    if not (config.voxloop.card and is_alike and config.data.spk2id == wanted["data"]["spk2id"]):
        raise UserError(f"-o {folder} holds another model. Choose a new folder.")
    if not (folder / STYLE_VECTORS).exists():
        return {}
    stored = read_style_vectors(folder / STYLE_VECTORS, config.data.style2id)
    digests = config.voxloop.styles
    edited = {
        name: stored[name] for name in stored if digest(stored[name].tolist()) != digests.get(name)
    }
    if edited:
        logger.warning(f"Kept the styles in {folder}, not the model's, for {some_of(edited)}.")
    return edited


def _complete_tensors(
    vits: Vits, card: ModelCard, sizes: VitsSettings, jp_extra: bool
) -> Mapping[str, Tensor]:
    """Every tensor that Style-Bert-VITS2 expects. Those that the model lacks are inert zeros."""
    berts = {"ja": BERTS["ja"]} if jp_extra else BERTS
    full_sizes = sizes.model_dump()
    full_sizes["lone_speaker_vector"] = True
    full_sizes["inputs"] = {"tones": True, "languages": True, "bert": berts, "style": STYLE_ENCODER}
    full_sizes["text_encoder"]["speaker_layer"] = 2
    channels = {f"bert_{language}": BERT_CHANNELS for language in berts} | {"style": STYLE_CHANNELS}
    target = build_vits(card.model_copy(update={"model": full_sizes, "feature_channels": channels}))

    trained = vits.state_dict()
    tensors = {}
    for name, fresh in target.state_dict().items():
        tensor = trained.get(name, fresh if name.endswith(DIRECTION) else torch.zeros_like(fresh))
        if name.startswith("inputs.bert.") and name.endswith("weight"):
            tensor = F.pad(tensor, (0, 0, 0, BERT_CHANNELS - tensor.shape[1]))
        if not name.startswith(POSTERIOR_ENCODER):
            tensors[name] = tensor
    tensors[SYMBOL_TABLE] = tensors[SYMBOL_TABLE][: len(card.symbols)]
    shift = tensors["inputs.style.weight"] @ tensors.pop("inputs.style.centre")
    return tensors | {"inputs.style.bias": tensors["inputs.style.bias"] - shift}
