"""Style-Bert-VITS2's names for its tensors, to ours and back."""

from collections.abc import Sequence

from inference.formats.vits.names import (
    DIRECTION,
    MAGNITUDE,
    WEIGHT_NORM,
    Rules,
    generator_names,
    renamed,
)

DURATION_DISCRIMINATOR: Rules = [
    (r"^(conv|norm)_(\d)", lambda m: f"text.{m[1]}s.{int(m[2]) - 1}"),
    (r"^pre_out_(conv|norm)_(\d)", lambda m: f"joint.{m[1]}s.{int(m[2]) - 1}"),
    (r"^LSTM", "joint.lstm"),
    (r"^dur_proj", "duration"),
    (r"^cond", "speaker"),
    (r"^output_layer\.0", "output"),
    (r"gamma$", "weight"),
    (r"beta$", "bias"),
]
WAVLM_DISCRIMINATOR: Rules = [(r"^pre", "input"), (r"^conv_post", "output"), *WEIGHT_NORM]


def our_names(names: Sequence[str], jp_extra: bool) -> list[str]:
    """Our name for each of one generator's tensors."""
    rules: Rules = [
        *((rf"^enc_p\.{sbv2}", f"inputs.{name}") for sbv2, name in _input_names(jp_extra).items()),
        (r"^enc_p\.encoder\.spk_emb_linear", "text_encoder.layers.speaker"),
        (r"\.enc\.spk_emb_linear", ".transformer.speaker"),
        (r"^(flow\.flows\.\d+)\.enc\.(\w+_layers\w*)\.(\d+)", r"\1.transformer.\3.\2"),
        (r"^sdp\.", "dp."),
    ]
    # Each duration predictor has the names that it has in a VITS without the other.
    steady = [name for name in names if name.startswith("dp.")]
    others = [name for name in names if not name.startswith("dp.")]
    new_names = generator_names([renamed(name, rules) for name in others])
    new_names += [f"steady_{name}" for name in generator_names(steady)]
    translation = dict(zip(others + steady, new_names, strict=True))
    return [translation[name] for name in names]


def sbv2_name(name: str, jp_extra: bool, blocks_per_stage: int, has_pairs: bool) -> str:
    """Reverses `our_names`, except in the posterior encoder. `has_pairs` is for resblock type 1."""
    rules: Rules = [
        *((rf"^inputs\.{part}", f"enc_p.{sbv2}") for sbv2, part in _input_names(jp_extra).items()),
        (r"^speakers", "emb_g"),
        (r"(norm(?:s\.\d)?)\.weight$", r"\1.gamma"),
        (r"(norm(?:s\.\d)?)\.bias$", r"\1.beta"),
        (r"^text_encoder\.embedding", "enc_p.emb"),
        (r"^text_encoder\.output", "enc_p.proj"),
        (r"^text_encoder\.layers", "enc_p.encoder"),
        (r"^flow\.couplings\.(\d+)", lambda m: f"flow.flows.{2 * int(m[1])}"),
        (r"^(flow.*)\.transformer", r"\1.enc"),
        (r"^(flow\.flows\.\d+)\.output", r"\1.post"),
        (r"(enc|encoder)\.speaker", r"\1.spk_emb_linear"),
        (r"(\d+)\.attention\.relative_(.)\w+", r"attn_layers.\1.emb_rel_\2"),
        (r"(\d+)\.attention\.(.)\w+", r"attn_layers.\1.conv_\2"),
        (r"(\d+)\.attention_norm", r"norm_layers_1.\1"),
        (r"(\d+)\.output_norm", r"norm_layers_2.\1"),
        (r"(\d+)\.expand", r"ffn_layers.\1.conv_1"),
        (r"(\d+)\.contract", r"ffn_layers.\1.conv_2"),
        (r"^decoder\.input", "dec.conv_pre"),
        (r"^decoder\.output", "dec.conv_post"),
        (r"stages\.(\d+)\.upsample", r"ups.\1"),
        (
            r"stages\.(\d+)\.blocks\.(\d+)",
            lambda m: f"resblocks.{int(m[1]) * blocks_per_stage + int(m[2])}",
        ),
        (r"\.dilated", ".convs1" if has_pairs else ".convs"),
        (r"\.undilated", ".convs2"),
        (r"^decoder", "dec"),
        (r"^steady_durations\.(conv|norm)s\.(\d)", lambda m: f"dp.{m[1]}_{int(m[2]) + 1}"),
        (r"^steady_durations", "dp"),
        (r"layers\.(\d)\.depthwise_norm", r"convs.norms_1.\1"),
        (r"layers\.(\d)\.pointwise_norm", r"convs.norms_2.\1"),
        (r"layers\.(\d)\.depthwise", r"convs.convs_sep.\1"),
        (r"layers\.(\d)\.pointwise", r"convs.convs_1x1.\1"),
        (r"flow\.couplings\.(\d)", lambda m: f"flows.{2 * int(m[1]) + 1}"),
        (r"flow\.shift", "flows.0.m"),
        (r"flow\.log_scale", "flows.0.logs"),
        (r"\.input\.", ".pre."),
        (r"\.output\.", ".proj."),
        (r"\.speaker\.", ".cond."),
        (r"^durations\.posterior_(net\.)?", "sdp.post_"),
        (r"^durations\.(text_net\.)?", "sdp."),
        (MAGNITUDE, "weight_g"),
        (DIRECTION, "weight_v"),
    ]
    return renamed(name, rules)


def _input_names(jp_extra: bool) -> dict[str, str]:
    """Our name for each of Style-Bert-VITS2's input layers. JP-Extra has only the Japanese BERT."""
    names = {"tone_emb": "tones", "language_emb": "languages", "style_proj": "style"}
    if jp_extra:
        return names | {"bert_proj": "bert.ja"}
    return names | {"bert_proj": "bert.zh", "ja_bert_proj": "bert.ja", "en_bert_proj": "bert.en"}
