"""The weights inside a Piper voice's ONNX graph."""

import math
import re
from pathlib import Path

import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import GraphProto, TensorProto, numpy_helper
from pydantic import ValidationError
from torch import Tensor

from inference.formats.piper.config import card_fields, read_piper_config
from inference.formats.vits.names import generator_names
from inference.formats.vits.weights import fitted, speaker_count, vits_from, with_substitutes
from models.quick.model import build_quick_voice
from models.vits.model import Vits, build_vits
from utils.checkpoint_format import section
from utils.errors import UserError
from utils.files import read_json, read_versioned_json
from utils.model_folder import FORMAT_VERSION, ModelCard, invalid_card
from utils.pretrained import Pretrained

# A graph that we exported names its tensors as we do, and keeps its sizes under this key.
SIZES_KEY = "voxloop_sizes"
CARD_KEY = "voxloop_card"  # a graph with a source-filter decoder keeps its whole card

_ORIGINAL_PREFIXES = ("enc_p.", "dp.", "flow.", "dec.", "emb_g.")


def read_piper_onnx(path: Path, config_path: Path) -> Pretrained:
    try:
        model = onnx.load(path, load_external_data=False)
    except DecodeError:
        raise UserError(f"{path} is no ONNX file, or is cut short. Download it again.") from None
    tensors = _initialisers(model.graph, path)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if CARD_KEY in metadata:
        return _voice_with_card(path, config_path, metadata[CARD_KEY], tensors)
    config = read_piper_config(config_path)
    translates_ids = any(
        tensor.name.startswith("translator.") for tensor in model.graph.initializer
    )
    if translates_ids and not config.voxloop:
        raise UserError(
            f"{config_path} lacks the section voxloop, which has the symbols of {path}. Put the "
            "config that was exported with it beside it."
        )
    if metadata.get(SIZES_KEY):
        sizes = read_json(path, metadata[SIZES_KEY])
        known = sizes["text_encoder"]
        rates = sizes["decoder"]["upsample_rates"]
        dilations = sizes["decoder"]["resblock_dilations"]
        weights = section("vits.", tensors)
    else:
        known = {}
        original, rates, dilations = _recover_original_names(model.graph, tensors)
        weights = dict(zip(generator_names(list(original)), original.values(), strict=True))
    fields = card_fields(config, config_path, speaker_count(weights), hop_length=math.prod(rates))
    voice = vits_from(path, weights, rates, dilations, known, **fields)
    return with_substitutes(voice, config.phoneme_map or {}, f"{config_path}: phoneme_map")


def _voice_with_card(
    path: Path, config_path: Path, card_text: str, tensors: dict[str, Tensor]
) -> Pretrained:
    """Reads an export that holds its card. As in Piper, the config sets its speed and noise."""
    fields = read_versioned_json(path, FORMAT_VERSION, card_text)
    config = read_piper_config(config_path)
    if config.phoneme_map:
        raise UserError(
            f"{config_path}: this kind of voice cannot follow a phoneme_map. Remove it."
        )
    try:
        card = ModelCard.model_validate(fields)
        configured = card_fields(config, config_path, len(card.speakers), card.audio.hop_length)
        card = ModelCard.model_validate(fields | {"synthesis": configured["synthesis"]})
        network = build_quick_voice(card) if card.model.get("quick") else build_vits(card)
    except ValidationError as invalid:
        raise invalid_card(path, invalid) from None
    if isinstance(network, Vits):
        # The graph also holds constants that the network computes for itself.
        constants = dict(network.named_buffers())
        stored = section("vits.", tensors)
        weights = {name: tensor for name, tensor in stored.items() if name not in constants}
        return Pretrained(str(path), card, fitted(weights, network, path))
    names = network.state_dict()
    weights = {name: tensor for name, tensor in section("voice.", tensors).items() if name in names}
    return Pretrained(str(path), card, weights)


def _initialisers(graph: GraphProto, path: Path) -> dict[str, Tensor]:
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in graph.initializer):
        raise UserError(f"{path} keeps its weights in another file, which Piper's voices do not.")
    tensors = {
        tensor.name: torch.tensor(numpy_helper.to_array(tensor))
        for tensor in graph.initializer
        if tensor.data_type in (TensorProto.FLOAT, TensorProto.FLOAT16)
    }
    for node in graph.node:  # the exporter stores equal tensors once
        if node.op_type == "Identity" and node.input[0] in tensors:
            tensors[node.output[0]] = tensors[node.input[0]].clone()
    return tensors


def _recover_original_names(
    graph: GraphProto, tensors: dict[str, Tensor]
) -> tuple[dict[str, Tensor], list[int], list[list[int]]]:
    """The tensors under the original names, the upsampling rates, and the dilations.

    A tensor that the exporter folded has lost its name, and is known by the node that reads it.
    """
    weights = {name: tensors[name] for name in tensors if name.startswith(_ORIGINAL_PREFIXES)}
    rates: list[int] = []
    dilations: dict[str, list[int]] = {}
    for node in graph.node:
        inputs = [*node.input, "", ""]  # padded, so that any node has a third
        attributes = {attribute.name: attribute.ints for attribute in node.attribute}
        if node.op_type in ("Conv", "ConvTranspose") and inputs[2].endswith(".bias"):
            module = inputs[2].removesuffix(".bias")
            if inputs[1] in tensors:
                weights[f"{module}.weight"] = tensors[inputs[1]]
            block = re.match(r"dec\.resblocks\.\d+\.convs1?\.", module)
            if node.op_type == "ConvTranspose":
                rates.append(attributes["strides"][0])
            elif block and len(rates) == 1:  # every stage has the dilations of the first
                dilations.setdefault(block[0], []).append(attributes["dilations"][0])
        elif node.op_type == "Gather" and inputs[1] == "input" and inputs[0] in tensors:
            weights["enc_p.emb.weight"] = tensors[inputs[0]]
        elif node.op_type == "Exp" and inputs[0] in tensors:
            weights["dp.flows.0.logs"] = -tensors[inputs[0]]
    return weights, rates, list(dilations.values())
