"""Sentences as the word models and the parser read them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def padded(rows: Sequence[Tensor], device: str) -> Tensor:
    """As long as the longest row, and no longer."""
    return pad_sequence(list(rows), batch_first=True).to(device, non_blocking=True)


class Sentences(NamedTuple):
    """Id 0 is padding. `lengths` stay on the host, where packing needs them."""

    ids: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, rows: Sequence[Tensor], device: str) -> Self:
        return cls(padded(rows, device), torch.tensor([len(row) for row in rows]))

    @property
    def mask(self) -> Tensor:
        return self.ids != 0


def reversed_rows(values: Tensor, mask: Tensor) -> Tensor:
    """Each row's real tokens backwards, with the padding still at the end."""
    tokens = mask.shape[1]
    places = (mask.sum(1, keepdim=True) - 1 - torch.arange(tokens, device=mask.device)) % tokens
    return values.gather(1, places[..., None].expand_as(values))
