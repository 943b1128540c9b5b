"""Gradient clipping and optimisers for the peers, with PyTorch's fused and multi-tensor kernels.

AdamW stands in for BERT's Adam: it moves the same memory, and only adds a bias correction.
SparseAdam skips the rows that a batch does not use, which is less work than nli-jax's exact Adam.
"""

import torch
from torch import nn, optim

from nli_jax.training.optimizers import OptimizerSettings


class Update:
    """Clips a model's gradients, applies a config's optimiser to them, and then clears them."""

    def __init__(self, model: nn.Module, settings: OptimizerSettings, device: str):
        self._settings = settings
        tables = {m.weight for m in model.modules() if isinstance(m, nn.Embedding) and m.sparse}
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._sparse = [parameter for parameter in trained if parameter in tables]
        self._dense = [parameter for parameter in trained if parameter not in tables]
        rate, decay = settings.learning_rate, settings.weight_decay
        if settings.name == "adagrad":
            fused = True if device == "cpu" else None  # A GPU gets the multi-tensor form.
            self._optimizers = [optim.Adagrad(self._dense, rate, eps=1e-8, fused=fused)]
            self._optimizers += [optim.Adagrad([table], rate, eps=1e-8) for table in self._sparse]
        else:
            self._optimizers = [optim.AdamW(self._dense, rate, weight_decay=decay, fused=True)]
            self._optimizers += [optim.SparseAdam([table], rate) for table in self._sparse]

    def _clip(self) -> None:
        settings = self._settings
        for table in self._sparse:
            table.grad = table.grad.coalesce()
        gradients = [p.grad for p in self._dense] + [p.grad.values() for p in self._sparse]
        if limit := settings.clip_value:
            torch._foreach_clamp_min_(gradients, -limit)
            torch._foreach_clamp_max_(gradients, limit)
        if limit := settings.clip_norm:
            norm = nn.utils.get_total_norm(gradients)
            torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1))
        if limit := settings.clip_tensor_norm:
            norms = torch.stack(torch._foreach_norm(gradients))
            # The factors are Python floats, since a list of tensors costs a GPU a kernel each.
            torch._foreach_mul_(gradients, (limit / (norms + 1e-6)).clamp(max=1).tolist())

    @torch.no_grad()
    def __call__(self) -> None:
        self._clip()
        with torch.sparse.check_sparse_tensor_invariants(False):
            for optimizer in self._optimizers:
                optimizer.step()
                optimizer.zero_grad()
