"""The frozen parser's encoder in PyTorch. Pang et al. (2019) run it in every training step."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence, pad_packed_sequence


def _cell(projected: Tensor, recurrent: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    size = memory.shape[-1]
    write, forget, candidate, read, highway = (projected[..., :-size] + recurrent).chunk(5, -1)
    memory = torch.addcmul(forget.sigmoid() * memory, write.sigmoid(), candidate.tanh())
    return projected[..., -size:].lerp(read.sigmoid() * memory.tanh(), highway.sigmoid()), memory


class _HighwayLayer(nn.Module):
    """A bidirectional LSTM layer with the highway gate that `nn.LSTM` lacks, on packed input."""

    def __init__(self, input_size: int, size: int):
        super().__init__()
        self.input_kernel = nn.Parameter(0.02 * torch.randn(2, input_size, 6 * size))
        self.state_kernel = nn.Parameter(0.02 * torch.randn(2, size, 5 * size))
        self.bias = nn.Parameter(torch.zeros(2, 1, 5 * size))
        self.cell = _cell

    def forward(self, values: Tensor, batch_sizes: list[int], reversal: Tensor) -> Tensor:
        projected = torch.stack([values, values[reversal]]) @ self.input_kernel
        state = memory = values.new_zeros(2, batch_sizes[0], self.state_kernel.shape[1])
        states = []
        for rows, inputs in zip(batch_sizes, projected.split(batch_sizes, 1), strict=True):
            recurrent = torch.baddbmm(self.bias, state[:, :rows], self.state_kernel)
            state, memory = self.cell(inputs, recurrent, memory[:, :rows])
            states.append(state)
        forwards, backwards = torch.cat(states, 1)
        return torch.cat([forwards, backwards[reversal]], -1)


def _reversal(batch_sizes: Tensor) -> Tensor:
    """Returns the indices into a packed batch's tokens that reverse every sentence."""
    mask = torch.arange(int(batch_sizes[0])) < batch_sizes[:, None]
    times, rows = mask.nonzero().T
    starts = batch_sizes.cumsum(0) - batch_sizes
    return starts[mask.sum(0)[rows] - 1 - times] + rows


class ParserEncoder(nn.Module):
    """The parser's BiLSTM, on packed input. As in the original code, it scores no arcs."""

    def __init__(
        self, words: int, tags: int, word_size: int, tag_size: int, hidden_size: int, layers: int
    ):
        super().__init__()
        self.words, self.tags = nn.Embedding(words, word_size), nn.Embedding(tags, tag_size)
        sizes = [word_size + tag_size] + [2 * hidden_size] * (layers - 1)
        self.layers = nn.ModuleList(_HighwayLayer(size, hidden_size) for size in sizes)

    def compile_cell(self) -> None:
        """Compiles only the LSTM cell, since the loop would be unrolled again for every batch."""
        cell = torch.compile(_cell, dynamic=True)
        for layer in self.layers:
            layer.cell = cell

    @torch.no_grad()
    def forward(self, sentences: Sequence[Tensor]) -> Tensor:
        """Maps each sentence's [tokens, 2] word and tag ids, on the host, to padded states."""
        device = self.words.weight.device
        packed = pack_sequence(list(sentences), enforce_sorted=False).to(device, non_blocking=True)
        reversal = _reversal(packed.batch_sizes).to(device, non_blocking=True)
        values = torch.cat([self.words(packed.data[:, 0]), self.tags(packed.data[:, 1])], -1)
        for layer in self.layers:
            values = layer(values, packed.batch_sizes.tolist(), reversal)
        return pad_packed_sequence(PackedSequence(values, *packed[1:]), batch_first=True)[0]

    def syntax(self, fusion: str, premises: list[Tensor], hypotheses: list[Tensor]) -> Tensor:
        """Returns both sentences' final states for `lf`, or their states' dot products for `sa`."""
        sentences = premises + hypotheses
        states, lengths = self(sentences), [len(sentence) for sentence in sentences]
        if fusion == "lf":
            finals = states[torch.arange(len(lengths)), torch.tensor(lengths) - 1]
            return torch.cat(finals.chunk(2), -1)
        first, second = states.chunk(2)
        return first[:, : max(lengths[: len(first)])] @ second[:, : max(lengths[len(first) :])].mT
