"""The original VITS code's names for its tensors, which Piper shares, translated to ours."""

import re
from collections.abc import Callable, Sequence

# Patterns and their replacements, which are applied one after another.
Rules = Sequence[tuple[str, str | Callable[[re.Match[str]], str]]]

# The two tensors into which weight normalisation splits a weight.
MAGNITUDE = "parametrizations.weight.original0"
DIRECTION = "parametrizations.weight.original1"
WEIGHT_NORM: Rules = [(r"weight_g$", MAGNITUDE), (r"weight_v$", DIRECTION)]

_GENERATOR: Rules = [
    (r"^emb_g", "speakers"),
    (r"^enc_p\.emb", "text_encoder.embedding"),
    (r"^enc_p\.proj", "text_encoder.output"),
    (r"^enc_p\.encoder\.(\w+)\.(\d+)", r"text_encoder.layers.\2.\1"),
    (r"attn_layers\.conv_q", "attention.query"),
    (r"attn_layers\.conv_k", "attention.key"),
    (r"attn_layers\.conv_v", "attention.value"),
    (r"attn_layers\.conv_o", "attention.output"),
    (r"attn_layers\.emb_rel_k", "attention.relative_keys"),
    (r"attn_layers\.emb_rel_v", "attention.relative_values"),
    (r"norm_layers_1", "attention_norm"),
    (r"norm_layers_2", "output_norm"),
    (r"ffn_layers\.conv_1", "expand"),
    (r"ffn_layers\.conv_2", "contract"),
    (r"^enc_q", "posterior_encoder"),
    # In both kinds of flow, every other layer is a flip without weights.
    (r"^flow\.flows\.(\d+)", lambda m: f"flow.couplings.{int(m[1]) // 2}"),
    (r"\.enc\.in_layers", ".wavenet.gates"),
    (r"\.enc\.res_skip_layers", ".wavenet.outputs"),
    (r"\.enc\.cond_layer", ".wavenet.speaker"),
    (r"^dec\.ups\.(\d+)", r"decoder.stages.\1.upsample"),
    (r"(blocks\.\d+)\.convs1?\.", r"\1.dilated."),
    (r"(blocks\.\d+)\.convs2\.", r"\1.undilated."),
    (r"^dec\.", "decoder."),
    (r"^dp\.post_flows", "dp.posterior_flow"),
    (r"^dp\.flows", "dp.flow"),
    (r"flow\.0\.m", "flow.shift"),
    (r"flow\.0\.logs", "flow.log_scale"),
    (r"^(dp\.\w*flow)\.(\d)", lambda m: f"{m[1]}.couplings.{int(m[2]) // 2}"),
    (r"^dp\.post_", "dp.posterior_net."),
    (r"^dp\.(pre|convs)\.", r"dp.text_net.\1."),
    (r"convs\.convs_sep\.(\d)", r"layers.\1.depthwise"),
    (r"convs\.convs_1x1\.(\d)", r"layers.\1.pointwise"),
    (r"convs\.norms_1\.(\d)", r"layers.\1.depthwise_norm"),
    (r"convs\.norms_2\.(\d)", r"layers.\1.pointwise_norm"),
    (r"^dp\.(conv|norm)_(\d)", lambda m: f"dp.{m[1]}s.{int(m[2]) - 1}"),
    (r"^dp\.", "durations."),
    (r"\.(conv_)?pre\.", ".input."),
    (r"\.(conv_post|post|proj)\.", ".output."),
    (r"\.cond\.", ".speaker."),
    (r"gamma$", "weight"),
    (r"beta$", "bias"),
    *WEIGHT_NORM,
]
_DISCRIMINATOR: Rules = [
    (r"^discriminators\.0\.conv_post", "stacks.0.convs.6"),
    (r"^discriminators\.(\d+)\.conv_post", r"stacks.\1.convs.5"),
    (r"^discriminators", "stacks"),
    *WEIGHT_NORM,
]


def renamed(name: str, rules: Rules) -> str:
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name


def generator_names(names: Sequence[str]) -> list[str]:
    """Our name for each of one generator's tensors."""
    rules = [*numbered_blocks(names, "dec.resblocks.", count(names, "dec.ups.")), *_GENERATOR]
    if count(names, "dp.flows."):
        rules.insert(0, (r"^dp\.proj", "dp.text_net.proj"))
    return [renamed(name, rules) for name in names]


def discriminator_names(names: Sequence[str]) -> list[str]:
    return [renamed(name, _DISCRIMINATOR) for name in names]


def numbered_blocks(names: Sequence[str], prefix: str, stages: int) -> Rules:
    """The rule that sorts residual blocks, numbered through the whole decoder, into its stages."""
    per_stage = max(1, count(names, prefix) // max(1, stages))
    name = "decoder.stages.{}.blocks.{}"
    return [(rf"^{re.escape(prefix)}(\d+)", lambda m: name.format(*divmod(int(m[1]), per_stage)))]


def count(names: Sequence[str], prefix: str) -> int:
    """How many numbered modules lie under `prefix`."""
    inside = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
    return len({name.split(".")[0] for name in inside})
