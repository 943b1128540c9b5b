"""DA, ESIM and DEISTE. `sizes` are a config's `model` fields, with `words` and `vector_size`."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from benchmarks.peers.inputs import Sentences, reversed_rows
from benchmarks.settings import VECTOR_DEVIATION

Sizes = Mapping[str, Any]


def _embedding(sizes: Sizes, device: str) -> nn.Embedding:
    """Sparse gradients spare a CPU the whole table; on a GPU they would make the host wait."""
    vectors = VECTOR_DEVIATION * torch.randn(sizes["words"], sizes["vector_size"])
    frozen = not sizes["train_vectors"]
    return nn.Embedding.from_pretrained(vectors, freeze=frozen, sparse=device == "cpu")


def _feed_forward(input_size: int, sizes: Sequence[int], rate: float) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise([input_size, *sizes]):
        layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(rate)]
    return nn.Sequential(*layers)


def _lowest_on_padding(values: Tensor, mask: Tensor) -> Tensor:
    return values.masked_fill(~mask, torch.finfo(values.dtype).min)


def _scores(keys: Sequence[Tensor], masks: Sequence[Tensor], term: Tensor | None) -> list[Tensor]:
    """Each sentence's scores over the other's real tokens."""
    scores = keys[0] @ keys[1].mT
    if term is not None:
        scores = scores + term
    return [
        _lowest_on_padding(scores, masks[1][:, None]),
        _lowest_on_padding(scores.mT, masks[0][:, None]),
    ]


def _attended(scores: Sequence[Tensor], values: Sequence[Tensor]) -> list[Tensor]:
    return [scores[0].softmax(-1) @ values[1], scores[1].softmax(-1) @ values[0]]


def _masked_max(values: Tensor, mask: Tensor) -> Tensor:
    return _lowest_on_padding(values, mask[..., None]).max(1).values


class DecomposableAttention(nn.Module):
    def __init__(self, sizes: Sizes, classes: int, device: str):
        super().__init__()
        width = sizes["projection_size"]
        self.embedding = _embedding(sizes, device)
        self.projection = nn.Linear(sizes["vector_size"], width)
        self.attend = _feed_forward(width, sizes["attend_sizes"], sizes["attend_dropout"])
        self.compare = _feed_forward(2 * width, sizes["compare_sizes"], sizes["compare_dropout"])
        self.aggregate = _feed_forward(
            2 * sizes["compare_sizes"][-1], sizes["aggregate_sizes"], sizes["aggregate_dropout"]
        )
        self.output = nn.Linear(sizes["aggregate_sizes"][-1], classes)

    def forward(self, pair: Sequence[Sentences], term: Tensor | None = None) -> Tensor:
        masks = [side.mask for side in pair]
        vectors = [self.projection(self.embedding(side.ids)) for side in pair]
        scores = _scores([self.attend(side) for side in vectors], masks, term)
        summaries = [
            (self.compare(torch.cat([own, other], -1)) * mask[..., None]).sum(1)
            for own, other, mask in zip(vectors, _attended(scores, vectors), masks, strict=True)
        ]
        return self.output(self.aggregate(torch.cat(summaries, -1)))


class PackedBiLstm(nn.Module):
    """For a GPU, where cuDNN runs both directions of packed sequences in one call."""

    def __init__(self, input_size: int, size: int):
        super().__init__()
        self.lstm = nn.LSTM(input_size, size, batch_first=True, bidirectional=True)

    @torch.compiler.disable  # It cannot trace packing or nn.LSTM.
    def forward(self, values: Tensor, side: Sentences) -> Tensor:
        packed = pack_padded_sequence(values, side.lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]


class PaddedBiLstm(nn.Module):
    """For a CPU, where oneDNN's fused LSTM takes padded input only."""

    def __init__(self, input_size: int, size: int):
        super().__init__()
        self.onwards, self.backwards = (nn.LSTM(input_size, size, batch_first=True) for _ in "ab")

    @torch.compiler.disable
    def forward(self, values: Tensor, side: Sentences) -> Tensor:
        # oneDNN refuses bfloat16 on a CPU that lacks it, where float32 is the faster anyway.
        lowered = torch.is_autocast_enabled("cpu") and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        with torch.autocast("cpu", enabled=lowered):
            onwards = self.onwards(values.float())[0]
            backwards = self.backwards(reversed_rows(values.float(), side.mask))[0]
        return torch.cat([onwards, reversed_rows(backwards, side.mask)], -1)


class Esim(nn.Module):
    def __init__(self, sizes: Sizes, classes: int, device: str):
        super().__init__()
        lstm = PaddedBiLstm if device == "cpu" else PackedBiLstm
        self.embedding = _embedding(sizes, device)
        self.dropout = nn.Dropout(sizes["dropout"])
        self.encoder = lstm(sizes["vector_size"], sizes["encoder_size"])
        self.enhance = _feed_forward(8 * sizes["encoder_size"], sizes["enhance_sizes"], 0.0)
        self.inference = lstm(sizes["enhance_sizes"][-1], sizes["inference_size"])
        self.hidden = _feed_forward(
            8 * sizes["inference_size"], sizes["output_sizes"], sizes["output_dropout"]
        )
        self.output = nn.Linear(sizes["output_sizes"][-1], classes)

    def _dropped(self, values: Tensor) -> Tensor:
        """One mask for all of a sentence's tokens."""
        return values * self.dropout(torch.ones_like(values[:, :1]))

    def forward(self, pair: Sequence[Sentences], term: Tensor | None = None) -> Tensor:
        encoded = [self.encoder(self._dropped(self.embedding(side.ids)), side) for side in pair]
        scores = _scores(encoded, [side.mask for side in pair], term)
        pooled = []
        for own, other, side in zip(encoded, _attended(scores, encoded), pair, strict=True):
            enhanced = self.enhance(torch.cat([own, other, own - other, own * other], -1))
            states, mask = self.inference(self._dropped(enhanced), side), side.mask
            mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
            pooled += [mean, _masked_max(states, mask)]
        return self.output(self.hidden(self.dropout(torch.cat(pooled, -1))))


class Deiste(nn.Module):
    """As the released code wires it."""

    def __init__(self, sizes: Sizes, classes: int, device: str):
        super().__init__()
        width, hidden = sizes["vector_size"], sizes["hidden_size"]
        self.embedding = _embedding(sizes, device)
        self.dynamic = nn.Conv1d(width, hidden, 3, padding=1)
        self.positions = nn.Embedding(sizes["position_table_size"], sizes["position_size"])
        self.attentive = nn.Conv1d(width + sizes["position_size"], hidden, 3, padding=1)
        self.match = nn.Linear(width, hidden, bias=False)
        self.output = nn.Linear(6 * hidden, classes)

    def _encode(self, own: Tensor, other: Tensor, scores: Tensor, mask: Tensor) -> list[Tensor]:
        best, location = scores.max(-1)
        located = self.positions(location.clamp(max=self.positions.num_embeddings - 1))
        weighted = own * (mask / (1 + best.relu()))[..., None]
        extended = torch.cat([own, located], -1) * mask[..., None]
        outputs = self.dynamic(weighted.mT).mT, self.attentive(extended.mT).mT + self.match(other)
        return [_masked_max(output, mask).tanh() for output in outputs]

    def forward(self, pair: Sequence[Sentences], term: Tensor | None = None) -> Tensor:
        masks, vectors = [side.mask for side in pair], [self.embedding(side.ids) for side in pair]
        scores = _scores(vectors, masks, term)
        sides = map(self._encode, vectors, _attended(scores, vectors), scores, masks)
        parts = [part for p, h in zip(*sides, strict=True) for part in (p, h, p * h)]
        return self.output(torch.cat(parts, -1))


WORD_MODELS = {"da": DecomposableAttention, "esim": Esim, "deiste": Deiste}
