"""A bare training loop, for tests that a model learns a toy task with its recipe's optimiser."""

import torch

from utils.run.optimizers import build_optimizer


def fit(model, settings, compute_loss, steps, rate=None):
    """`compute_loss` draws a batch for a step. The learning rate falls linearly to 0."""
    settings = settings.model_copy(update={"parts": {}})
    optimizer = build_optimizer("model", model, settings, torch.device("cpu"))
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = (rate or settings.lr) * min(1, 2 * (1 - step / steps))
        compute_loss(step).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    return model.eval()
