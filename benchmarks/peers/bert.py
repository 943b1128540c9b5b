"""Transformers' own BERT, DeBERTa and tokenizer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForSequenceClassification, PreTrainedTokenizerFast

from nli_jax.convert.encoder_config import classifier_config
from nli_jax.models.encoders.table import saved_sizes

_PREDICTION_ROWS = 32


class Bert(nn.Module):
    """With `syntax_size`, the classifier also reads both final SWRs."""

    def __init__(self, encoder: Mapping[str, Any], classes: int, syntax_size: int = 0):
        super().__init__()
        labels = list(map(str, range(classes)))
        config = AutoConfig.for_model(**classifier_config(saved_sizes(encoder), labels, 0.1))
        # With its fastest attention: SDPA, but for DeBERTa, which has only its own.
        self.model = AutoModelForSequenceClassification.from_config(config)
        if syntax_size:
            self.model.classifier = nn.Linear(config.hidden_size + syntax_size, classes)

    def forward(self, inputs: Mapping[str, Tensor], finals: Tensor | None = None) -> Tensor:
        if finals is None:
            return self.model(**inputs).logits
        pooled = self.model.dropout(self.model.bert(**inputs).pooler_output)
        return self.model.classifier(torch.cat([pooled, finals], -1))


class BiasedBert(Bert):
    """+SA: Transformers' layers, each given the term times its heads' weights as its mask."""

    def __init__(self, encoder: Mapping[str, Any], classes: int):
        super().__init__(encoder, classes)
        shape = encoder["num_hidden_layers"], encoder["num_attention_heads"]
        self.term_weights = nn.Parameter(torch.zeros(shape))

    def forward(self, inputs: Mapping[str, Tensor], term: Any = None) -> Tensor:
        bert = self.model.bert
        states = bert.embeddings(inputs["input_ids"], inputs["token_type_ids"])
        padding = -1e9 * (1 - inputs["attention_mask"][:, None, None])
        biases = self.term_weights[:, None, :, None, None] * term[:, None] + padding
        for layer, bias in zip(bert.encoder.layer, biases.unbind(), strict=True):
            states = layer(states, bias)
        return self.model.classifier(self.model.dropout(bert.pooler(states)))


class PairTokenizer:
    def __init__(self, tokenizer_json: str, max_pieces: int):
        self._max_pieces = max_pieces
        self._tokenizer = PreTrainedTokenizerFast(
            tokenizer_object=Tokenizer.from_str(tokenizer_json),
            pad_token="[PAD]",
            model_input_names=["input_ids", "token_type_ids", "attention_mask"],
        )

    def encode(self, texts: Sequence[tuple[str, str]]) -> list[dict[str, list[int]]]:
        columns = self._tokenizer(list(texts), truncation=True, max_length=self._max_pieces)
        return [{name: columns[name][row] for name in columns} for row in range(len(texts))]

    def collate(self, rows: list[Any], device: str, to_limit: bool = False) -> dict[str, Tensor]:
        padding = {"padding": "max_length", "max_length": self._max_pieces} if to_limit else {}
        # Through NumPy, which converts lists several times faster than PyTorch does.
        arrays = self._tokenizer.pad(rows, **padding, return_tensors="np")
        return {k: torch.from_numpy(v).to(device, non_blocking=True) for k, v in arrays.items()}


@torch.inference_mode()
def predict(
    model: Callable, tokenizer: PairTokenizer, texts: Sequence[tuple[str, str]], device: str
) -> Tensor:
    """Each pair's probabilities, from batches that are sorted by length."""
    rows = tokenizer.encode(texts)
    order = torch.tensor([len(row["input_ids"]) for row in rows]).argsort()
    probabilities = [
        model(tokenizer.collate([rows[i] for i in indices.tolist()], device)).softmax(-1)
        for indices in order.split(_PREDICTION_ROWS)
    ]
    return torch.cat(probabilities).cpu()[order.argsort()]
