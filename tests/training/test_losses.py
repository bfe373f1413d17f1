import pytest
import torch

from training.losses import GanLosses, Weights


class LossWeights(Weights):
    mel: float = 0.0
    stft: float = 2.0


@pytest.mark.parametrize("skips", [False, True])
def test_a_loss_with_a_weight_of_zero_is_backpropagated_unless_skipped(skips):
    mel, stft = (torch.ones((), requires_grad=True) for _ in range(2))
    losses = GanLosses(LossWeights(), {"mel": mel, "stft": stft})
    losses.generator_loss(with_adversarial=False, skip_zero_weights=skips).backward()
    assert stft.grad == 2
    assert (mel.grad is None) == skips
