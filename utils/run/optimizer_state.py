"""An optimiser's state, or any other object's, as tensors that a checkpoint can hold."""

import io
import pickle
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from utils.errors import UserError
from utils.run.muon import Muon

_SET_BY_THE_RECIPE = ("params", "lr", "start_step", "lr_scale")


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
    """AdamW's and Muon's moments as `parameter/moment`. Another optimiser is packed whole.

    Any but AdamW also has an entry under its own name, by which `load_state` knows it.
    """
    states = {name: optimizer.state.get(tensor, {}) for name, tensor in network.named_parameters()}
    if type(optimizer) in (AdamW, Muon):
        moments = {f"{name}/{key}": states[name][key] for name in states for key in states[name]}
        return moments | {"Muon": torch.ones(1)} if type(optimizer) is Muon else moments
    groups = [_learnt_by(group, optimizer.defaults) for group in optimizer.param_groups]
    return {type(optimizer).__name__: pack_state({"states": states, "groups": groups})}


def load_state(
    optimizer: Optimizer,
    network: nn.Module,
    state: Mapping[str, Tensor],
    title: str,
    new_parts: tuple[str, ...],
) -> None:
    """Undo `state_of`, but for the `new_parts`. `title` is the network's name."""
    kind = type(optimizer).__name__
    saved_kind = next((name for name in state if "/" not in name), AdamW.__name__)
    if state and saved_kind != kind:
        raise UserError(
            f"The {title} was trained with {saved_kind}, and the script now uses {kind}."
        )
    parameters = dict(network.named_parameters())
    states: dict[str, dict[str, Any]] = {}
    if kind in state and type(optimizer) is not Muon:
        saved = unpack_state(state[kind], kind)
        states = saved["states"]
        for group, learnt in zip(optimizer.param_groups, saved["groups"], strict=False):
            group.update(learnt)
    else:
        for key, value in state.items():
            name, _, moment = key.rpartition("/")
            if name in parameters and not name.startswith(new_parts):
                states.setdefault(name, {})[moment] = _grown(value.clone(), parameters[name])
    names = {parameter: name for name, parameter in parameters.items()}
    ordered = [names[tensor] for group in optimizer.param_groups for tensor in group["params"]]
    by_index = {
        index: states[name]
        for index, name in enumerate(ordered)
        if states.get(name) and not name.startswith(new_parts)
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": by_index})


def _learnt_by(group: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Some optimisers keep state in a group, beside the options, which must follow the script."""
    return {
        key: value
        for key, value in group.items()
        if key not in _SET_BY_THE_RECIPE
        and (isinstance(value, Tensor) or key not in defaults or value != defaults[key])
    }


def _grown(moment: Tensor, parameter: Tensor) -> Tensor:
    """An embedding table's new rows start without momentum."""
    if moment.ndim == 0 or len(moment) == len(parameter):
        return moment
    return torch.cat([moment, moment.new_zeros(len(parameter) - len(moment), *moment.shape[1:])])
