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

_INPUTS = {
    "tone_emb": "tones",
    "language_emb": "languages",
    "style_proj": "style",
    "ja_bert_proj": "bert.ja",
    "en_bert_proj": "bert.en",
}
_LAYER_NORM: Rules = [(r"gamma$", "weight"), (r"beta$", "bias")]
DURATION_DISCRIMINATOR: Rules = [
    (r"^(conv|norm)_(\d)", lambda m: f"text.{m[1]}s.{int(m[2]) - 1}"),
    (r"^pre_out_(conv|norm)_(\d)", lambda m: f"joint.{m[1]}s.{int(m[2]) - 1}"),
    (r"^LSTM", "joint.lstm"),
    (r"^dur_proj", "duration"),
    (r"^cond", "speaker"),
    (r"^output_layer\.0", "output"),
    *_LAYER_NORM,
]
WAVLM_DISCRIMINATOR: Rules = [(r"^pre", "input"), (r"^conv_post", "output"), *WEIGHT_NORM]


def our_names(names: Sequence[str], jp_extra: bool) -> list[str]:
    """Our name for each of one generator's tensors."""
    rules: Rules = [
        *((rf"^enc_p\.{theirs}", f"inputs.{ours}") for theirs, ours in _inputs(jp_extra).items()),
        (r"^enc_p\.encoder\.spk_emb_linear", "text_encoder.layers.speaker"),
        (r"\.enc\.spk_emb_linear", ".transformer.speaker"),
        (r"^(flow\.flows\.\d+)\.enc\.(\w+_layers\w*)\.(\d+)", r"\1.transformer.\3.\2"),
    ]
    # Each duration predictor has the names that it has in a VITS without the other.
    steady = [name for name in names if name.startswith("dp.")]
    rest = [name for name in names if not name.startswith("dp.")]
    plain = generator_names([renamed(name, [*rules, (r"^sdp\.", "dp.")]) for name in rest])
    ours = dict(zip(rest, plain, strict=True))
    ours |= {n: f"steady_{own}" for n, own in zip(steady, generator_names(steady), strict=True)}
    return [ours[name] for name in names]


def their_name(name: str, jp_extra: bool, blocks_per_stage: int, has_pairs: bool) -> str:
    """The reverse, but for the posterior encoder. `has_pairs` is for residual blocks of type 1."""
    rules: Rules = [
        *((rf"^inputs\.{ours}", f"enc_p.{theirs}") for theirs, ours in _inputs(jp_extra).items()),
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


def _inputs(jp_extra: bool) -> dict[str, str]:
    return {"bert_proj": "bert.ja" if jp_extra else "bert.zh"} | {
        theirs: ours for theirs, ours in _INPUTS.items() if not (jp_extra and "bert" in ours)
    }
