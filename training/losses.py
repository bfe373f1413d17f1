"""Named losses and their weights. A loss without a weight is an error, never a silent zero."""

from collections.abc import Iterable, Mapping
from functools import reduce

import torch
from pydantic import field_validator
from torch import Tensor, nn

from utils.errors import UserError, suggestion
from utils.run.optimizers import trained_parameters
from utils.settings import MAX_FACTOR, Settings


class Weights(Settings):
    """The base of a script's `LossWeights`, which has a key for each of its losses."""

    @field_validator("*")
    @classmethod
    def _check_weight(cls, weight: object) -> object:
        if isinstance(weight, float) and abs(weight) > MAX_FACTOR:
            raise ValueError(f"a weight may be at most {MAX_FACTOR:g}")
        return weight

    def total(self, losses: Mapping[str, Tensor], factors: Mapping[str, float] = {}) -> Tensor:
        """The weighted sum. `factors` multiply some of the weights, as a schedule needs."""
        self.require(losses)
        terms = (getattr(self, name) * factors.get(name, 1) * losses[name] for name in losses)
        return reduce(torch.add, terms)

    def require(self, names: Iterable[str]) -> None:
        known = type(self).model_fields
        if missing := [name for name in names if name not in known]:
            raise UserError(
                f"The loss '{missing[0]}' has no weight.{suggestion(missing[0], known)} Add this "
                f"to the script's LossWeights:\n  {missing[0]}: NonNegativeFloat = 1.0"
            )


class GanLosses:
    """The unweighted losses of one pass, sorted by the network that learns from each."""

    def __init__(self, weights: Weights, generator: dict[str, Tensor]) -> None:
        self.generator = generator  # the losses that need no discriminator
        self.adversarial: dict[str, Tensor] = {}  # the generator's losses that come from one
        self.discriminators: dict[str, Tensor] = {}  # each one's own loss, under its name
        self._weights = weights

    def add_discriminator(self, name: str, loss: Tensor, teaching: Mapping[str, Tensor]) -> None:
        """Add a discriminator's own `loss`, and the losses by which it teaches the generator."""
        if not teaching:
            raise UserError(
                f"The {name} would train, but never teach the generator. Give add_discriminator a "
                f'loss for that too, as in {{"{name}_adversarial": adversarial_loss(fake)}}.'
            )
        taken = self.generator | self.adversarial | self.discriminators
        if repeated := sorted(taken.keys() & {name, *teaching}):
            raise UserError(f"Two losses are named '{repeated[0]}'. Give each a name of its own.")
        self.discriminators[name] = loss
        self.adversarial |= teaching

    def generator_loss(self, with_adversarial: bool, skip_zero_weights: bool = False) -> Tensor:
        """A skipped loss costs no backward pass, but what only it reaches gets no gradient."""
        losses = self.generator | (self.adversarial if with_adversarial else {})
        if skip_zero_weights:
            skipped = {name for name, weight in self._weights if weight == 0}
            losses = {name: loss for name, loss in losses.items() if name not in skipped}
        return self._weights.total(losses)

    def generator_parameters(self, networks: Mapping[str, nn.Module]) -> list[nn.Parameter]:
        """All that learns from the generator's loss: every network that is no discriminator."""
        learners = [networks[name] for name in networks if name not in self.discriminators]
        detached = [name for name, loss in self.generator.items() if not loss.requires_grad]
        parameters = (parameter for network in learners for parameter in network.parameters())
        # With frozen parts, a loss may rightly have nothing to train.
        if detached and all(parameter.requires_grad for parameter in parameters):
            raise UserError(
                f"The loss '{detached[0]}' has no gradient. Compute it from the generator's "
                "output, outside torch.no_grad(). For a figure that is only logged, use "
                "log.add_figures."
            )
        return trained_parameters(*learners)

    def named(self) -> dict[str, Tensor]:
        """All of the losses, for the log. This also checks the weights that do not count yet."""
        self._weights.require(self.generator | self.adversarial)
        return self.generator | self.adversarial | self.discriminators
