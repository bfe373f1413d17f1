"""A tiny quick voice, and a way to train it."""

from support import ROOT, call

RECIPE = ROOT / "Configs" / "vits_quick.yml"
TINY = [
    "model.quick={channels: 16, text_layers: 1, flow_layers: 2, flow_steps: 2}",
    "model.quick={decoder_channels: 16, decoder_layers: 1}",
    "pretrained_model=null",
    "lesson={sentences: 3, batch_size: 2}",
    "segment_frames=8",
    "segments_per_batch=2",
    "batch_size=2",
    "max_minutes=null",
    "log_every=1",
    "save_every=2",
    "validation_samples=0",
]


def arguments(corpus, folder, *overrides):
    settings = [*TINY, f"train_data={corpus}", f"log_dir={folder}", *overrides]
    return ["-p", str(RECIPE), *(f"--set={setting}" for setting in settings)]


def train(corpus, folder, *overrides):
    import train_vits

    return call(train_vits.main, *arguments(corpus, folder, *overrides))
