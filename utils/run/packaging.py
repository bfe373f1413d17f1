"""How a network that trains becomes a model folder, and how it comes back from one."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor, nn

from utils.files import written_aside
from utils.model_folder import WEIGHTS, ModelCard, load_weights, read_tensors, write_model_files
from utils.pretrained import Pretrained
from utils.run.warm_start import load_and_grow


class Packaging:
    """As it is. A model that is stored in another form, or with more files, has a subclass."""

    def __init__(self, card: ModelCard, model: nn.Module) -> None:
        self.card, self.model = card, model

    def weights(self) -> Mapping[str, Tensor]:
        return self.model.state_dict()

    def rest(self) -> Mapping[str, Tensor]:
        """What a checkpoint must hold beside `weights`, to put the network back exactly."""
        return {}

    def write(self, folder: Path, weights: Mapping[str, Tensor], **notes: float) -> None:
        """Whole or not at all."""
        with written_aside(folder) as aside:
            self.write_files(aside, weights, **notes)

    def write_files(self, folder: Path, weights: Mapping[str, Tensor], **notes: float) -> None:
        write_model_files(folder, self.card, weights, **notes)

    def resume(self, folder: Path, rest: Mapping[str, Tensor]) -> None:
        load_weights(self.model, read_tensors(folder / WEIGHTS), folder)

    def start_from(self, stored: Pretrained) -> dict[str, list[str]]:
        """Returns what was loaded, what is new, and so on."""
        return load_and_grow(self.model, self.card, stored)
