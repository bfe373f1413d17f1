"""A tiny quick voice, and a way to train it."""

from support import IN_EVERY_RUN, call, recipe_arguments

TINY = [
    "model.quick={channels: 16, text_layers: 1, flow_layers: 2, flow_steps: 2}",
    "model.quick={decoder_channels: 16, decoder_layers: 1}",
    "pretrained_model=null",
    "lesson={sentences: 3, batch_size: 2}",
    "segment_frames=8",
    "segments_per_batch=2",
    "batch_size=2",
    *IN_EVERY_RUN,
]


def arguments(corpus, folder, *overrides):
    return recipe_arguments("vits_quick", corpus, folder, *TINY, *overrides)


def train(corpus, folder, *overrides):
    import train_vits

    return call(train_vits.main, *arguments(corpus, folder, *overrides))
