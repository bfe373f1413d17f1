"""Infers a VITS model's sizes from another tool's renamed tensors, and fits them to our network."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from data.text.symbols import SymbolTable
from inference.formats.foreign_json import invalid_file
from inference.formats.vits.names import DIRECTION, MAGNITUDE, count
from models.vits.model import SYMBOL_TABLE, TRAINING_ONLY, build_vits
from models.vits.settings import VitsSettings
from utils.errors import UserError, counted, some_of
from utils.model_folder import ModelCard
from utils.pretrained import Pretrained


def vits_from(
    path: Path,
    weights: Mapping[str, Tensor],
    upsample_rates: Sequence[int],
    dilations: Sequence[Sequence[int]],
    known: Mapping[str, Any] | None = None,
    **card_fields: Any,
) -> Pretrained:
    """The model that `weights` make up. The arguments give the sizes that no shape shows."""
    if "speakers.weight" not in weights:  # some tools build a speaker's layers and never use them
        weights = {name: tensor for name, tensor in weights.items() if ".speaker." not in name}
    card_fields.setdefault("phonemizer_version", "")  # other tools' files do not say
    try:
        rows = len(weights[SYMBOL_TABLE])
        sizes = _infer_sizes(weights, upsample_rates, dilations, known or {})
        card = ModelCard(kind="vits", model=sizes.model_dump(), **card_fields)
    except KeyError as error:
        raise UserError(f"{path} is no VITS model that we know: it lacks {error}.") from None
    except ValidationError as invalid:
        raise invalid_file(path, invalid) from None
    if len(card.symbols) > rows:
        raise UserError(
            f"{path} has {rows} symbols, but its config names "
            f"{len(card.symbols)}. Put the model's own config beside it."
        )
    if len(card.speakers) != speaker_count(weights):
        raise UserError(
            f"{path} has {counted(speaker_count(weights), 'speaker')}, but its config names "
            f"{len(card.speakers)}. Put the model's own config beside it."
        )
    if math.prod(upsample_rates) != card.audio.hop_length:
        raise UserError(f"{path}: its upsample rates do not multiply to its hop length.")
    return Pretrained(str(path), card, fitted(weights, build_vits(card), path))


def with_substitutes(
    voice: Pretrained, substitutes: Mapping[str, Sequence[str]], origin: str
) -> Pretrained:
    """A voice that speaks some symbols as others, by giving them those symbols' embeddings.

    Training and exports then keep the substitution. `origin` names it in an error.
    """
    table = SymbolTable(voice.card.symbols, voice.card.token_layout)
    for symbol, substitute in substitutes.items():
        if len(symbol) != 1 or len(substitute) != 1 or substitute[0] not in table:
            raise UserError(
                f"{origin} turns {symbol!r} into {substitute!r}, and we can only turn one symbol "
                "into one other that has an id. Change that entry, or remove it."
            )
    symbols = table.extended(substitutes).symbols
    ids = {symbol: index for index, symbol in enumerate(symbols)}
    embeddings = voice.weights[SYMBOL_TABLE]
    rows = list(range(max(len(embeddings), len(symbols))))
    for symbol, (substitute,) in substitutes.items():
        rows[ids[symbol]] = ids[substitute]
    card = voice.card.model_copy(update={"symbols": symbols})
    return replace(voice, card=card, weights={**voice.weights, SYMBOL_TABLE: embeddings[rows]})


def speaker_count(weights: Mapping[str, Tensor]) -> int:
    return len(weights["speakers.weight"]) if "speakers.weight" in weights else 1


def fitted(
    weights: Mapping[str, Tensor], network: nn.Module, path: Path, kind: str = "VITS"
) -> dict[str, Tensor]:
    """Converts `weights` to the form in which `network` keeps them, or fails if they do not fit.

    Only the parts that training alone uses may be absent.
    """
    expected = network.state_dict()
    result = {}
    for name, tensor in weights.items():
        tensor = tensor.float()
        module = name.removesuffix("weight")
        if module + DIRECTION in expected:  # exporters fold weight normalisation away
            magnitude = tensor.flatten(1).norm(dim=1)
            result[module + MAGNITUDE] = magnitude
            tensor = tensor + (magnitude == 0).view(-1, 1, 1)  # a zero direction gives NaN
            name = module + DIRECTION
        elif name == SYMBOL_TABLE:
            spare = expected[name][len(tensor) :]
            tensor = torch.cat([tensor, torch.zeros_like(spare)])
        result[name] = tensor
    misfits = [
        name
        for name, tensor in result.items()
        if name not in expected or tensor.squeeze().shape != expected[name].squeeze().shape
    ]
    required = [name for name in expected if not name.startswith(TRAINING_ONLY)]
    misfits += [name for name in required if name not in result]
    if misfits:
        raise UserError(
            f"{path} is a kind of {kind} that we cannot build, or has another model's config "
            f"beside it. These tensors do not fit: {some_of(misfits, 3)}."
        )
    return {name: tensor.reshape(expected[name].shape) for name, tensor in result.items()}


def _infer_sizes(
    weights: Mapping[str, Tensor],
    rates: Sequence[int],
    dilations: Sequence[Sequence[int]],
    known: Mapping[str, Any],
) -> VitsSettings:
    names = list(weights)

    def shape(module: str) -> torch.Size:
        normalised = f"{module}.{DIRECTION}"
        return weights[normalised if normalised in weights else f"{module}.weight"].shape

    inner, hidden, kernel = shape("text_encoder.layers.0.expand")
    head_channels = weights["text_encoder.layers.0.attention.relative_keys"].shape[2]
    channels, latent, _ = shape("decoder.input")
    stage = "decoder.stages.0.blocks."
    layers_per_block = count(names, f"{stage}0.dilated.")
    sizes: dict[str, Any] = {
        "hidden_channels": hidden,
        "latent_channels": latent,
        "flow_couplings": count(names, "flow.couplings."),
        "flow_layers": count(names, "flow.couplings.0.wavenet.gates."),
        "duration_predictor": "stochastic" if count(names, "durations.flow.") else "deterministic",
        "text_encoder": {
            "layers": _transformer_layers(names, "text_encoder.layers."),
            "heads": hidden // head_channels,
            "inner_channels": inner,
            "kernel_size": kernel,
        },
        "decoder": {
            "channels": channels,
            "upsample_rates": rates,
            "upsample_kernels": [
                shape(f"decoder.stages.{index}.upsample")[2]
                for index in range(count(names, "decoder.stages."))
            ],
            "resblock_type": 1 if count(names, f"{stage}0.undilated.") else 2,
            "resblock_kernels": [
                shape(f"{stage}{index}.dilated.0")[2] for index in range(count(names, stage))
            ],
            # The original's type 2 ignores a third dilation that its config may name.
            "resblock_dilations": [block[:layers_per_block] for block in dilations],
        },
    }
    if "speakers.weight" in weights:
        sizes["speaker_channels"] = shape("speakers")[1]
        sizes["lone_speaker_vector"] = speaker_count(weights) == 1
    if "text_encoder.layers.speaker.weight" in weights:
        sizes["text_encoder"]["speaker_layer"] = known.get("speaker_layer", 2)
    if layers := _transformer_layers(names, "flow.couplings.0.transformer."):
        sizes |= {"flow_type": "transformer", "flow_layers": layers}
    if count(names, "steady_durations."):
        sizes["duration_predictor"] = "both"
    if layers := count(names, "posterior_encoder.wavenet.gates."):
        sizes["posterior_layers"] = layers
    return VitsSettings.model_validate(sizes | {"inputs": known.get("inputs", {})})


def _transformer_layers(names: Sequence[str], transformer: str) -> int:
    return count([name for name in names if ".speaker." not in name], transformer)
