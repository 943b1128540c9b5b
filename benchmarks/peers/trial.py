"""What PyTorch's trials share."""

from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.harness.timing import Trial
from parser_port.errors import InputError


class PeerTrial(Trial):
    def __init__(self, device: str, dtype: str):
        self.device, self._autocast = device, dtype == "bfloat16"
        torch.manual_seed(0)
        torch.set_flush_denormal(True)  # As XLA does; they would slow a CPU many times over.
        if device == "cuda":
            if not torch.cuda.is_available():
                raise InputError("JAX has a GPU and PyTorch has none. Install its CUDA build.")
            # Our float32 is float32 throughout.
            torch.backends.cuda.matmul.allow_tf32 = self._autocast
            torch.backends.cudnn.allow_tf32 = self._autocast

    def device_bytes(self) -> int | None:
        return torch.cuda.max_memory_allocated() if self.device == "cuda" else None

    def backward(self, model: nn.Module, inputs: Any, syntax: Any, targets: Tensor) -> Tensor:
        with torch.autocast(self.device, torch.bfloat16, enabled=self._autocast):
            loss = nn.functional.cross_entropy(model(inputs, syntax), targets)
        loss.backward()
        return loss.detach()

    def wait_for(self, loss: Tensor) -> None:
        if not loss.isfinite():  # Reading it waits for all that was queued before.
            raise FloatingPointError(f"The loss is {loss}.")
