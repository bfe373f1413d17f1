"""The style-bert-vits2 package as a peer: small models of its own classes, and small BERTs.

It is AGPL software, which is installed and run, never copied.
"""

import json
import warnings

import numpy as np
import stand_ins
import torch
from safetensors.torch import save_file

from inference.formats.style_bert_vits2.config import BERTS

with warnings.catch_warnings(action="ignore"):
    from style_bert_vits2.logging import logger
    from style_bert_vits2.models import models, models_jp_extra

logger.remove()

SIZES = {
    "inter_channels": 8,
    "hidden_channels": 16,
    "filter_channels": 24,
    "n_heads": 2,
    "n_layers": 3,
    "kernel_size": 3,
    "p_dropout": 0.1,
    "resblock": "1",
    "resblock_kernel_sizes": [3, 5],
    "resblock_dilation_sizes": [[1, 3, 5], [1, 2, 3]],
    "upsample_rates": [8, 8, 2, 2, 2],
    "upsample_initial_channel": 32,
    "upsample_kernel_sizes": [16, 16, 8, 2, 2],
    "gin_channels": 12,
}
JAPANESE = "私は今日も元気です、ありがとう。"
MANDARIN = "我们今天去北京，你好吗？"


def classes(jp_extra):
    return models_jp_extra if jp_extra else models


def randomised(network, seed=0):
    """No layer is left at zero, where a wrong wiring would not show."""
    torch.manual_seed(seed)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            parameter.add_(torch.randn_like(parameter) * (0.01 if "_proj.w" in name else 0.08))
    return network.eval()


def peer_generator(jp_extra, speakers=2, **sizes):
    torch.manual_seed(1)
    with warnings.catch_warnings(action="ignore"):
        network = classes(jp_extra).SynthesizerTrn(
            112, 1025, 32, n_speakers=speakers, **SIZES | sizes
        )
    return randomised(network)


def peer_config(jp_extra):
    data = {"use_jp_extra": jp_extra, "n_speakers": 2, "spk2id": {"ann": 0, "bob": 1}}
    data |= {"num_styles": 2, "style2id": {"Neutral": 0, "Glad": 1}}
    return {"version": "2.5.0-JP-Extra" if jp_extra else "2.5.0", "data": data, "model": SIZES}


def save(network, path, without=()):
    weights = network.state_dict().items()
    tensors = {
        name: weight.contiguous() for name, weight in weights if not name.startswith(without)
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors | {"iteration": torch.tensor([7])}, path)


def write_assets(root, jp_extra):
    """`root/model_assets/voice`, as its trainer leaves it."""
    folder = root / "model_assets" / "voice"
    network = peer_generator(jp_extra)
    save(network, folder / "voice_e7_s1000.safetensors", without=("enc_q.",))
    (folder / "voice_e2_s300.safetensors").write_bytes(b"an earlier one, which is not read")
    (folder / "config.json").write_text(json.dumps(peer_config(jp_extra)))
    styles = np.random.default_rng(0).normal(size=(2, 256))
    np.save(folder / "style_vectors.npy", styles.astype("float32"))
    return folder, network


def write_bert(folder, channels=32):
    return stand_ins.write_bert(folder, channels, JAPANESE + MANDARIN)


def link_berts(root, bert):
    """Put `bert` where its checkout keeps each of its BERTs."""
    (root / "bert").mkdir()
    for name in BERTS.values():
        (root / "bert" / name.split("/")[1]).symlink_to(bert)
