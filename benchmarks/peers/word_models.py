"""DA, ESIM and DEISTE in PyTorch. Each maps two `Sentences` and +SA's bias to logits."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from benchmarks.harness.model_sizes import VECTOR_DEVIATION

Sizes = Mapping[str, Any]  # A config's `model` fields, plus `words` and `vector_size`.


class Sentences(NamedTuple):
    """A batch of word ids, padded with 0. `lengths` stays on the host, where packing needs it."""

    ids: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, rows: Sequence[Tensor], device: str) -> Self:
        """Pads rows of word ids to the longest row, and sends them to the device."""
        ids = pad_sequence(list(rows), batch_first=True).to(device, non_blocking=True)
        return cls(ids, torch.tensor([len(row) for row in rows]))

    @property
    def mask(self) -> Tensor:
        return self.ids != 0


def _reverse(values: Tensor, mask: Tensor) -> Tensor:
    """Reverses the tokens of each sentence, and leaves the padding at the end."""
    tokens = mask.shape[1]
    places = (mask.sum(1, keepdim=True) - 1 - torch.arange(tokens, device=mask.device)) % tokens
    return values.gather(1, places[..., None].expand_as(values))


def _embedding(sizes: Sizes, device: str) -> nn.Embedding:
    """Returns random word vectors. Gradients are sparse only on a CPU: a GPU would have to sync."""
    vectors = VECTOR_DEVIATION * torch.randn(sizes["words"], sizes["vector_size"])
    frozen = not sizes["train_vectors"]
    return nn.Embedding.from_pretrained(vectors, freeze=frozen, sparse=device == "cpu")


def _feed_forward(input_size: int, sizes: Sequence[int], rate: float) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise([input_size, *sizes]):
        layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(rate)]
    return nn.Sequential(*layers)


def _mask_out(values: Tensor, mask: Tensor) -> Tensor:
    return values.masked_fill(~mask, torch.finfo(values.dtype).min)


def _scores(keys: Sequence[Tensor], masks: Sequence[Tensor], bias: Tensor | None) -> list[Tensor]:
    """Returns each sentence's attention scores over the other sentence, with padding masked."""
    scores = keys[0] @ keys[1].mT
    if bias is not None:
        scores = scores + bias
    return [
        _mask_out(scores, masks[1][:, None]),
        _mask_out(scores.mT, masks[0][:, None]),
    ]


def _align(scores: Sequence[Tensor], values: Sequence[Tensor]) -> list[Tensor]:
    return [scores[0].softmax(-1) @ values[1], scores[1].softmax(-1) @ values[0]]


def _masked_max(values: Tensor, mask: Tensor) -> Tensor:
    return _mask_out(values, mask[..., None]).max(1).values


class DecomposableAttention(nn.Module):
    """The decomposable attention model (DA) of Parikh et al. (2016)."""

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

    def forward(self, pair: Sequence[Sentences], bias: Tensor | None = None) -> Tensor:
        masks = [side.mask for side in pair]
        vectors = [self.projection(self.embedding(side.ids)) for side in pair]
        scores = _scores([self.attend(side) for side in vectors], masks, bias)
        summaries = [
            (self.compare(torch.cat([words, aligned], -1)) * mask[..., None]).sum(1)
            for words, aligned, mask in zip(vectors, _align(scores, vectors), masks, strict=True)
        ]
        return self.output(self.aggregate(torch.cat(summaries, -1)))


class PackedBiLstm(nn.Module):
    """A BiLSTM for a GPU, where cuDNN runs both directions of packed sequences in one call."""

    def __init__(self, input_size: int, size: int):
        super().__init__()
        self.lstm = nn.LSTM(input_size, size, batch_first=True, bidirectional=True)

    @torch.compiler.disable  # torch.compile cannot trace packing or nn.LSTM.
    def forward(self, values: Tensor, side: Sentences) -> Tensor:
        packed = pack_padded_sequence(values, side.lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]


class PaddedBiLstm(nn.Module):
    """A BiLSTM for a CPU, where oneDNN's fused LSTM takes only padded input."""

    def __init__(self, input_size: int, size: int):
        super().__init__()
        self.forwards = nn.LSTM(input_size, size, batch_first=True)
        self.backwards = nn.LSTM(input_size, size, batch_first=True)

    @torch.compiler.disable
    def forward(self, values: Tensor, side: Sentences) -> Tensor:
        # oneDNN refuses bfloat16 on a CPU that lacks it, where float32 is the faster anyway.
        lowered = torch.is_autocast_enabled("cpu") and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        with torch.autocast("cpu", enabled=lowered):
            forwards = self.forwards(values.float())[0]
            backwards = self.backwards(_reverse(values.float(), side.mask))[0]
        return torch.cat([forwards, _reverse(backwards, side.mask)], -1)


class Esim(nn.Module):
    """The ESIM model of Chen et al. (2017), with the BiLSTM that is faster on the device."""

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

    def _dropout(self, values: Tensor) -> Tensor:
        """Applies dropout with one mask for all the tokens of a sentence."""
        return values * self.dropout(torch.ones_like(values[:, :1]))

    def forward(self, pair: Sequence[Sentences], bias: Tensor | None = None) -> Tensor:
        encoded = [self.encoder(self._dropout(self.embedding(side.ids)), side) for side in pair]
        scores = _scores(encoded, [side.mask for side in pair], bias)
        pooled = []
        for a, b, side in zip(encoded, _align(scores, encoded), pair, strict=True):
            enhanced = self.enhance(torch.cat([a, b, a - b, a * b], -1))
            composed, mask = self.inference(self._dropout(enhanced), side), side.mask
            mean = (composed * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
            pooled += [mean, _masked_max(composed, mask)]
        return self.output(self.hidden(self.dropout(torch.cat(pooled, -1))))


class Deiste(nn.Module):
    """The DEISTE model of Yin et al. (2018), wired as in its released code."""

    def __init__(self, sizes: Sizes, classes: int, device: str):
        super().__init__()
        width, hidden = sizes["vector_size"], sizes["hidden_size"]
        self.embedding = _embedding(sizes, device)
        self.dynamic = nn.Conv1d(width, hidden, 3, padding=1)
        self.positions = nn.Embedding(sizes["position_table_size"], sizes["position_size"])
        self.attentive = nn.Conv1d(width + sizes["position_size"], hidden, 3, padding=1)
        self.match = nn.Linear(width, hidden, bias=False)
        self.output = nn.Linear(6 * hidden, classes)

    def _encode(self, words: Tensor, aligned: Tensor, scores: Tensor, mask: Tensor) -> list[Tensor]:
        best, location = scores.max(-1)
        located = self.positions(location.clamp(max=self.positions.num_embeddings - 1))
        weighted = words * (mask / (1 + best.relu()))[..., None]
        extended = torch.cat([words, located], -1) * mask[..., None]
        dynamic = self.dynamic(weighted.mT).mT
        attentive = self.attentive(extended.mT).mT + self.match(aligned)
        return [_masked_max(output, mask).tanh() for output in (dynamic, attentive)]

    def forward(self, pair: Sequence[Sentences], bias: Tensor | None = None) -> Tensor:
        masks, vectors = [side.mask for side in pair], [self.embedding(side.ids) for side in pair]
        scores = _scores(vectors, masks, bias)
        sides = map(self._encode, vectors, _align(scores, vectors), scores, masks)
        parts = [part for p, h in zip(*sides, strict=True) for part in (p, h, p * h)]
        return self.output(torch.cat(parts, -1))


WORD_MODELS = {"da": DecomposableAttention, "esim": Esim, "deiste": Deiste}
