"""What a model must be like for Style-Bert-VITS2 to speak with it as we do."""

from data.text.symbols import MULTILINGUAL_SYMBOLS
from inference.formats.style_bert_vits2.config import (
    BERT_CHANNELS,
    BERTS,
    FLOW_LAYERS,
    STYLE_CHANNELS,
    is_jp_extra,
)
from inference.voice import Voice
from models.vits.settings import VitsSettings
from utils.errors import UserError
from utils.model_folder import ModelCard
from utils.names import model_name


def refuse_unfit_for_sbv2(voice: Voice) -> None:
    """Stops if Style-Bert-VITS2 cannot build the model, or would feed it unlike its training."""
    card = voice.card
    if card.model.get("quick"):
        raise UserError("This is a quick voice, which only --format piper can hold.")
    sizes = VitsSettings.model_validate(card.model)
    if needs := _unmet_network_needs(card, sizes):
        raise UserError(
            f"Style-Bert-VITS2 cannot build this model. It needs {'; '.join(needs)}.\n"
            "Train with Configs/style_bert_vits2_standard.yml or style_bert_vits2_jp_extra.yml."
        )
    if needs := _unmet_input_needs(card, sizes, voice.language(None)):
        recipe = "jp_extra" if is_jp_extra(sizes) else "standard"
        raise UserError(
            "Style-Bert-VITS2 would give this model other inputs than it was trained on. It needs "
            f"{'; '.join(needs)}.\nTrain it further with Configs/style_bert_vits2_{recipe}.yml and "
            "this model as pretrained_model, or speak with synthesize.py."
        )


def _unmet_network_needs(card: ModelCard, sizes: VitsSettings) -> list[str]:
    encoder = sizes.text_encoder
    other_berts = sizes.inputs.bert.keys() - {"ja"}
    symbols = tuple(card.symbols), card.token_layout, card.text.phonemizer
    units = 3 if sizes.decoder.resblock_type == 1 else 2
    needs = {
        "HiFi-GAN as the decoder, in place of model.source_filter": not sizes.source_filter,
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
        "a BERT for ja alone in JP-Extra": not (is_jp_extra(sizes) and other_berts),
        f"styles of {STYLE_CHANNELS} channels": (
            card.feature_channels.get("style") in (None, STYLE_CHANNELS)
        ),
    }
    return [need for need, is_met in needs.items() if not is_met]


def _unmet_input_needs(card: ModelCard, sizes: VitsSettings, default_language: str) -> list[str]:
    jp_extra = is_jp_extra(sizes)
    needs = {
        f"model.inputs.bert.{language} {BERTS[language]}": (
            model_name(bert) == model_name(BERTS[language])
            and card.feature_channels[f"bert_{language}"] == BERT_CHANNELS
        )
        for language, bert in sizes.inputs.bert.items()
    }
    needs[f"text.merge_n {str(not jp_extra).lower()}"] = card.text.merge_n != jp_extra
    is_japanese = default_language == "ja"
    needs["a Japanese corpus, since JP-Extra reads nothing else"] = is_japanese or not jp_extra
    return [need for need, is_met in needs.items() if not is_met]
