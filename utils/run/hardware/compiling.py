"""What `torch.compile` needs beyond Accelerate's `--dynamo_backend`."""

import torch
from accelerate import Accelerator
from accelerate.utils import DynamoBackend

from utils.errors import UserError

# Under mixed precision, all networks count as one function, whose usual limit is 8. Past the
# limit, new shapes would run uncompiled.
_MOST_GRAPHS = 64


def compiles(accelerator: Accelerator) -> bool:
    return bool(accelerator.state.dynamo_plugin.backend != DynamoBackend.NO)


def records_cuda_graphs(accelerator: Accelerator) -> bool:
    plugin = accelerator.state.dynamo_plugin
    is_recording = plugin.mode in ("reduce-overhead", "max-autotune")
    return compiles(accelerator) and (is_recording or plugin.backend == DynamoBackend.CUDAGRAPHS)


def set_up_compiler(accelerator: Accelerator) -> None:
    if not compiles(accelerator):
        return
    from torch._dynamo import config as tracing  # slow to import
    from torch._functorch import config as autograd

    if records_cuda_graphs(accelerator) and accelerator.gradient_accumulation_steps > 1:
        raise UserError(
            "A CUDA graph overwrites the gradients of the batch before. Set "
            "gradient_accumulation_steps to 1, or launch with --dynamo_mode default."
        )
    tracing.recompile_limit = _MOST_GRAPHS
    autograd.donated_buffer = False  # a discriminator's graph is gone through twice
    begin_step(accelerator)


def begin_step(accelerator: Accelerator) -> None:
    """Mark where a step ends. Otherwise torch guesses, and may overwrite an output in use."""
    if records_cuda_graphs(accelerator):
        torch.compiler.cudagraph_mark_step_begin()
