"""What validation shows of an aligner."""

import torch

from data.batches.phones import PAUSE, PhoneDataset, collate_phones, places_in
from models.aligners.attention import AttentionAligner
from models.aligners.building import AlignerModel
from training.plots import alignment_figure, boundary_figure
from utils.run.logs import TrainingLog


@torch.no_grad()
def log_alignments(
    model: AlignerModel, dataset: PhoneDataset, count: int, log: TrainingLog
) -> None:
    """Plot a few clips' boundaries, and the attention behind them if the model has any."""
    device = next(model.parameters()).device
    for index, clip in enumerate(dataset.clips[:count]):
        batch = collate_phones([dataset[index]])
        tensors = [tensor.to(device) for tensor in batch.tensors]
        labels = [label.replace(PAUSE, "") for label in places_in(clip)]
        durations = model.align(*tensors).durations[0].tolist()
        log.add_figure(f"{clip.row.id}/phones", boundary_figure(batch.mel[0], labels, durations))
        if isinstance(model, AttentionAligner):
            attention = model(*tensors)
            weights = attention.log_weights[0, :, : attention.token_lengths[0]].exp()
            log.add_figure(f"{clip.row.id}/attention", alignment_figure(weights, "without a prior"))
