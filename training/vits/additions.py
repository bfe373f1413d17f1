"""Switches a recipe's options on in a pretrained voice."""

from dataclasses import replace

import torch

from models.vits.settings import VitsSettings
from utils.console import logger
from utils.names import model_name
from utils.pretrained import Pretrained
from utils.run.parts import within


def with_additions(voice: Pretrained, wanted: VitsSettings) -> Pretrained:
    """`voice` with those of `wanted`'s inputs and layers that can start at zero.

    A source-filter decoder cannot. It replaces the voice's own, and starts untrained.
    """
    voice = _without_replaced(voice, wanted)
    card = voice.card
    sizes = VitsSettings.model_validate(card.model).model_dump()
    inputs = sizes["inputs"]
    encoder = sizes["text_encoder"]
    zeroed, new = [], []
    for name in ("tones", "languages", "style"):
        if asked := getattr(wanted.inputs, name):
            inputs[name] = asked
            zeroed.append(f"inputs.{name}")
    for language, bert in wanted.inputs.bert.items():
        inputs["bert"][language] = bert
        zeroed.append(f"inputs.bert.{language}")
    if wanted.text_encoder.speaker_layer is not None and encoder["speaker_layer"] is None:
        encoder["speaker_layer"] = wanted.text_encoder.speaker_layer
        zeroed.append("text_encoder.layers.speaker")
    if (wanted.duration_predictor, sizes["duration_predictor"]) == ("both", "stochastic"):
        sizes["duration_predictor"] = "both"
        new.append("steady_durations")
        # It has learnt nothing yet, so it gets no say unless the recipe gives it one.
        unmixed = card.synthesis.model_copy(update={"sdp_ratio": 1.0})
        card = card.model_copy(update={"synthesis": unmixed})
    if wanted.source_filter and not sizes["source_filter"]:
        sizes["source_filter"] = wanted.source_filter.model_dump()
        new += ["decoder", "pitch_predictor"]
        kept = {
            name: tensor for name, tensor in voice.weights.items() if not within(name, "decoder")
        }
        voice = replace(voice, weights=kept)
    zeroed = [part for part in zeroed if f"{part}.weight" not in voice.weights]
    card = card.model_copy(update={"model": sizes})
    return replace(voice, card=card, zeroed=tuple(zeroed), new=tuple(new))


def _without_replaced(voice: Pretrained, wanted: VitsSettings) -> Pretrained:
    """Drop the layers that read a BERT or a style encoder which the recipe replaces."""
    card = voice.card
    weights = dict(voice.weights)
    channels = dict(card.feature_channels)
    inputs = VitsSettings.model_validate(card.model).inputs
    pairs = {f"bert.{key}": (inputs.bert[key], wanted.inputs.bert.get(key)) for key in inputs.bert}
    for part, (old, asked) in (pairs | {"style": (inputs.style, wanted.inputs.style)}).items():
        if not (old and asked) or model_name(old) == model_name(asked):
            continue
        logger.warning(
            f"pretrained_model was trained on {old}, and model.inputs.{part} is {asked}, so what "
            "it learnt from those features is dropped. Null keeps the model's own."
        )
        weight = weights.pop(f"inputs.{part}.weight")
        del channels[part.replace(".", "_")]
        if part == "style":  # it stays in its default style
            centre = weights.pop("inputs.style.centre")
            usual = torch.tensor(card.style_vectors[0]) if card.styles else centre
            weights["inputs.style.bias"] = weights["inputs.style.bias"] + weight @ (usual - centre)
            card = card.without_styles()
    card = card.model_copy(update={"feature_channels": channels})
    return replace(voice, card=card, weights=weights)
