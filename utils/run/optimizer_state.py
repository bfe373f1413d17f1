"""An optimiser's state, or any other object's, as tensors that a checkpoint can hold."""

import io
import pickle
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from utils.errors import UserError

_RECIPE_KEYS = ("start_step", "lr_scale", "betas", "eps", "weight_decay")


def pack_state(state_dict: Mapping[str, Any]) -> Tensor:
    """A `state_dict` of tensors and plain values, as `(bytes,)`."""
    buffer = io.BytesIO()
    torch.save(state_dict, buffer)
    return torch.frombuffer(buffer.getbuffer(), dtype=torch.uint8)


def unpack_state(packed: Tensor, name: str) -> Any:
    """Undo `pack_state`, without running any code that the bytes name."""
    try:
        return torch.load(io.BytesIO(packed.numpy().data), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(
            f"The state_dict of '{name}' cannot be read back safely. Let it hold only tensors, "
            "numbers, text, lists and dicts."
        ) from None


def state_of(optimizer: Optimizer, network: nn.Module) -> dict[str, Tensor]:
    """AdamW's moments as `parameter/moment`. Another optimiser is packed whole, under its name."""
    if type(optimizer) is not AdamW:
        return {type(optimizer).__name__: pack_state(optimizer.state_dict())}
    return {
        f"{name}/{moment}": value
        for name, parameter in network.named_parameters()
        for moment, value in optimizer.state.get(parameter, {}).items()
    }


def load_state(
    optimizer: Optimizer, network: nn.Module, state: Mapping[str, Tensor], title: str
) -> None:
    """Undo `state_of`. `title` is the network's name."""
    kind = type(optimizer).__name__
    saved_kind = next((name for name in state if "/" not in name), AdamW.__name__)
    if state and saved_kind != kind:
        raise UserError(
            f"The {title} was trained with {saved_kind}, and the script now uses {kind}. To carry "
            "only the weights over, name that run as pretrained_model, with a new log_dir."
        )
    if kind in state:
        saved = unpack_state(state[kind], kind)
        for group, saved_group in zip(optimizer.param_groups, saved["param_groups"], strict=False):
            # The recipe may have changed these since.
            saved_group |= {key: group[key] for key in _RECIPE_KEYS if key in group}
        optimizer.load_state_dict(saved)
        return
    moments: dict[str, dict[str, Tensor]] = {}
    for key, value in state.items():
        name, _, moment = key.rpartition("/")
        moments.setdefault(name, {})[moment] = value.clone()
    names = {parameter: name for name, parameter in network.named_parameters()}
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    by_index = {
        index: {moment: _grown(value, parameter) for moment, value in moments[name].items()}
        for index, parameter in enumerate(parameters)
        if (name := names[parameter]) in moments
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": by_index})


def _grown(moment: Tensor, parameter: Tensor) -> Tensor:
    """An embedding table's new rows start without momentum."""
    if moment.ndim == 0 or len(moment) == len(parameter):
        return moment
    return torch.cat([moment, moment.new_zeros(len(parameter) - len(moment), *moment.shape[1:])])
