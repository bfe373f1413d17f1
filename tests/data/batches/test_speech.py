import torch

from data.batches.speech import STYLE, Example, collate


def test_a_clip_without_a_style_gets_a_row_of_zeros():
    plain = Example("a", 1.0, torch.ones(3).long(), torch.ones(1, 8), torch.ones(5, 2), 0)
    styled = plain._replace(extras={STYLE: torch.ones(4)})
    assert collate([plain, styled]).extras[STYLE].tolist() == [[0] * 4, [1] * 4]
