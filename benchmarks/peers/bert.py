"""The BERT and DeBERTa peers, which run in Transformers or in ONNX Runtime."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForSequenceClassification, PreTrainedTokenizerFast

from nli_jax.convert.encoder_config import classifier_config
from nli_jax.models.encoders.table import saved_sizes
from parser_port.errors import InputError

_PREDICTION_BATCH_SIZE = 32


class Bert(nn.Module):
    """A Transformers classifier. With `syntax_size`, it also reads the parser's final states."""

    def __init__(self, encoder: Mapping[str, Any], classes: int, syntax_size: int = 0):
        super().__init__()
        labels = list(map(str, range(classes)))
        config = AutoConfig.for_model(**classifier_config(saved_sizes(encoder), labels, 0.1))
        # Transformers picks its fastest attention: SDPA, except for DeBERTa, which lacks it.
        self.model = AutoModelForSequenceClassification.from_config(config)
        if syntax_size:
            self.model.classifier = nn.Linear(config.hidden_size + syntax_size, classes)

    def forward(self, inputs: Mapping[str, Tensor], finals: Tensor | None = None) -> Tensor:
        if finals is None:
            return self.model(**inputs).logits
        pooled = self.model.dropout(self.model.bert(**inputs).pooler_output)
        return self.model.classifier(torch.cat([pooled, finals], -1))


class BiasedBert(Bert):
    """BERT+SA. Each layer's mask carries the syntactic attention bias, scaled for each head."""

    def __init__(self, encoder: Mapping[str, Any], classes: int):
        super().__init__(encoder, classes)
        shape = encoder["num_hidden_layers"], encoder["num_attention_heads"]
        self.term_weights = nn.Parameter(torch.zeros(shape))

    def forward(self, inputs: Mapping[str, Tensor], syntax: Any = None) -> Tensor:
        bert = self.model.bert
        states = bert.embeddings(inputs["input_ids"], inputs["token_type_ids"])
        padding = -1e9 * (1 - inputs["attention_mask"][:, None, None])
        biases = self.term_weights[:, None, :, None, None] * syntax[:, None] + padding
        for layer, bias in zip(bert.encoder.layer, biases.unbind(), strict=True):
            states = layer(states, bias)
        return self.model.classifier(self.model.dropout(bert.pooler(states)))


class PairTokenizer:
    """Tokenises sentence pairs and pads them into batches, with Transformers' fast tokenizer."""

    def __init__(self, tokenizer_json: str, max_pieces: int):
        self._max_pieces = max_pieces
        self._tokenizer = PreTrainedTokenizerFast(
            tokenizer_object=Tokenizer.from_str(tokenizer_json),
            pad_token="[PAD]",
            model_input_names=["input_ids", "token_type_ids", "attention_mask"],
        )

    def encode(self, texts: Sequence[tuple[str, str]]) -> list[dict[str, list[int]]]:
        """Returns each pair's unpadded token ids, token type ids and attention mask."""
        columns = self._tokenizer(list(texts), truncation=True, max_length=self._max_pieces)
        return [{name: columns[name][row] for name in columns} for row in range(len(texts))]

    def collate(self, rows: list[Any], device: str, to_limit: bool = False) -> dict[str, Tensor]:
        """Pads encoded pairs to the longest one, or to the length limit, as device tensors."""
        padding = {"padding": "max_length", "max_length": self._max_pieces} if to_limit else {}
        # Through NumPy, which converts lists several times faster than PyTorch does.
        arrays = self._tokenizer.pad(rows, **padding, return_tensors="np")
        return {k: torch.from_numpy(v).to(device, non_blocking=True) for k, v in arrays.items()}


@torch.inference_mode()
def predict(
    model: Callable, tokenizer: PairTokenizer, texts: Sequence[tuple[str, str]], device: str
) -> Tensor:
    """Returns class probabilities, [pairs, classes], computed in batches of similar length."""
    rows = tokenizer.encode(texts)
    order = torch.tensor([len(row["input_ids"]) for row in rows]).argsort()
    probabilities = [
        model(tokenizer.collate([rows[i] for i in indices.tolist()], device)).softmax(-1)
        for indices in order.split(_PREDICTION_BATCH_SIZE)
    ]
    return torch.cat(probabilities).cpu()[order.argsort()]


def to_onnx_runtime(
    model: nn.Module, example: Mapping[str, Tensor], file: Path, device: str
) -> Callable[[Mapping[str, Tensor]], Tensor]:
    """Exports a model to `file`, and returns a function that runs it in ONNX Runtime in float32.

    The `example` batch must contain padding, or tracing leaves out the attention mask.
    """
    import onnxruntime

    provider = "CUDAExecutionProvider" if device == "cuda" else "CPUExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        raise InputError("This ONNX Runtime has no GPU support. Install onnxruntime-gpu.")
    axes = {name: {0: "pairs", 1: "tokens"} for name in example}
    with warnings.catch_warnings(action="ignore"):  # Tracing warns of every Python branch.
        inputs = (dict(example), None)
        torch.onnx.export(model, inputs, file, input_names=[*axes], dynamic_axes=axes, dynamo=False)
    options = [{"use_tf32": 0} if device == "cuda" else {}]
    session = onnxruntime.InferenceSession(file, None, [provider], options)
    return lambda batch: torch.from_numpy(
        session.run(None, {name: tensor.numpy() for name, tensor in batch.items()})[0]
    )
