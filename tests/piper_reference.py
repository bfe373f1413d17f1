"""Piper's trainer as an independent reference: its weights under our names, and its noise."""

import re
from contextlib import contextmanager
from unittest import mock

import pytest
import torch

GENERATOR_NAMES = [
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
    (r"^flow\.flows\.(\d)", lambda m: f"flow.couplings.{int(m[1]) // 2}"),
    (r"\.enc\.in_layers", ".wavenet.gates"),
    (r"\.enc\.res_skip_layers", ".wavenet.outputs"),
    (r"\.enc\.cond_layer", ".wavenet.speaker"),
    (r"^dec\.ups\.(\d)", r"decoder.stages.\1.upsample"),
    (
        r"^dec\.resblocks\.(\d+)",
        lambda m: "decoder.stages.{}.blocks.{}".format(*divmod(int(m[1]), 3)),
    ),
    (r"(blocks\.\d)\.convs1?\.", r"\1.dilated."),
    (r"(blocks\.\d)\.convs2\.", r"\1.undilated."),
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
]
DISCRIMINATOR_NAMES = [
    (r"^discriminators\.0\.conv_post", "stacks.0.convs.6"),
    (r"^discriminators\.(\d)\.conv_post", r"stacks.\1.convs.5"),
    (r"^discriminators", "stacks"),
]
WEIGHT_NORM_NAMES = [
    (r"weight_g$", "parametrizations.weight.original0"),
    (r"weight_v$", "parametrizations.weight.original1"),
]


def piper(**settings):
    pytest.importorskip("piper", reason="needs requirements-dev.txt")
    from piper_peer import piper_model

    return piper_model(**settings)


def paired_parameters(theirs, ours, rules):
    """Each of our parameters with Piper's, by our name. Fails unless the two match one to one."""
    own, pairs = dict(ours.named_parameters()), {}
    for name, parameter in theirs.named_parameters():
        for pattern, replacement in rules + WEIGHT_NORM_NAMES:
            name = re.sub(pattern, replacement, name)
        if name not in own:
            name = name.replace("durations.output", "durations.text_net.output")
        assert own[name].squeeze().shape == parameter.squeeze().shape, name
        pairs[name] = own[name], parameter
    assert pairs.keys() == own.keys()
    return pairs


@torch.no_grad()
def copy_weights(pairs):
    for ours, theirs in pairs.values():
        if not theirs.any():  # layers that start at zero would hide all that feeds them
            theirs.normal_(std=0.02)
        ours.copy_(theirs.view_as(ours))


@contextmanager
def shared_noise(time_major):
    """The same draws for either model, whichever way round it lays out its tensors."""
    generator = torch.Generator().manual_seed(5)

    def randn(*shape, **_):
        batch, rows, columns = shape[0] if len(shape) == 1 else shape
        shape = (batch, columns, rows) if time_major else (batch, rows, columns)
        noise = torch.empty(shape).normal_(generator=generator)
        return noise.mT if time_major else noise

    def rand(shape, **_):
        return torch.empty(tuple(shape)).uniform_(generator=generator)

    with mock.patch.multiple(torch, randn=randn, rand=rand, randn_like=lambda x: randn(x.shape)):
        yield
