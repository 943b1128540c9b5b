"""Exports a classifier to ONNX with PyTorch's exporter, and checks it in ONNX Runtime."""

import contextlib
import dataclasses
import filecmp
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from nli_jax.convert.export import export_classifier
from nli_jax.convert.migration import load_pipeline
from nli_jax.data.pairs import Pair, Sentence, Truncations
from nli_jax.inference.model_folder import restore_model
from nli_jax.inference.pipeline import Pipeline
from nli_jax.inference.scorer import PairScorer, log_softmax
from nli_jax.runtime.extras import import_extra
from nli_jax.runtime.outputs import scratch_beside
from parser_port.errors import InputError
from parser_port.io.storage import move_files, read_json, write_json

TOLERANCE = 1e-4  # In probability.
_SIDE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "labels.json")
_ENCODING_FIELDS = {"input_ids": "ids", "token_type_ids": "type_ids"}
_TRACED = [("A dog runs.", "An animal moves."), ("The cat sees a big bird.", "No cat sees.")] * 2
# These differ from the traced batch in size and length. The last one is truncated.
_CHECKED = (
    [("A cat.", "A hen.")],
    [("The fox likes a big cow.", "A fox likes."), ("No", "A dog sees a cat."), ("A", "a")],
    [(" ".join(["The big dog chases a cat, and a hen sees."] * 1000), "A dog chases.")],
)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hides the progress bars and the advice that the exporter prints for PyTorch's developers."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _write_tokenizer(pipeline: Pipeline, folder: Path) -> Tokenizer:
    """Makes `tokenizer.json` pad and truncate, so that the tokenizers library is enough to run."""
    featurizer: Any = pipeline.featurizer
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(featurizer.max_pieces, direction=featurizer.cut_side)
    padding = read_json(folder / "config.json").get("pad_token_id") or 0
    tokenizer.enable_padding(pad_id=padding, pad_token=tokenizer.id_to_token(padding))
    (folder / "tokenizer.json").write_bytes(tokenizer.to_str().encode())
    return tokenizer


def graph_inputs(
    tokenizer: Tokenizer, names: list[str], texts: list[tuple[str, str]]
) -> dict[str, Any]:
    """Tokenises (premise, hypothesis) texts into the arrays that a graph takes under `names`."""
    encodings = tokenizer.encode_batch(texts)
    fields = {name: _ENCODING_FIELDS.get(name, name) for name in names}
    return {n: np.array([getattr(e, f) for e in encodings], np.int64) for n, f in fields.items()}


def _trace(source: Path, inputs: dict[str, np.ndarray], path: Path) -> None:
    """Writes the Transformers classifier in `source` as a graph with free batch and length axes."""
    import torch
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(source, attn_implementation="eager")
    model.config.use_cache = False
    torch.onnx.export(
        model.eval(),
        kwargs={name: torch.from_numpy(array) for name, array in inputs.items()},
        input_names=list(inputs),
        output_names=["logits"],
        dynamic_shapes={name: {0: "batch", 1: "tokens"} for name in inputs},
        verbose=False,
    ).save(path, external_data=False)


def _largest_error(scorer: PairScorer, tokenizer: Tokenizer, path: Path) -> float:
    """Returns how far ONNX Runtime's probabilities are from ours, in batches of several shapes."""
    session = import_extra("onnxruntime", "onnx").InferenceSession(path)
    names, errors = [each.name for each in session.get_inputs()], []
    # Truncation follows the tokenizers library, as it does for whoever runs the export.
    featurizer: Any = scorer.pipeline.featurizer
    featurizer = dataclasses.replace(featurizer, longer_gains=True)
    pipeline = dataclasses.replace(scorer.pipeline, featurizer=featurizer)
    for texts in _CHECKED:
        pairs = [Pair(Sentence(one), Sentence(two)) for one, two in texts]
        ours = scorer.log_probabilities(pipeline.encode(pairs, Truncations()))
        (logits,) = session.run(["logits"], graph_inputs(tokenizer, names, texts))
        errors.append(np.abs(np.exp(log_softmax(logits)) - np.exp(ours)).max())
    return float(np.max(errors))


def _refuse_to_replace(written: Path, path: Path) -> None:
    """Raises InputError if a file beside `path` would change that another model may need."""
    is_only_model = path.is_file() and list(path.parent.glob("*.onnx")) == [path]
    is_earlier_export = is_only_model and (path.parent / "labels.json").is_file()
    for name in () if is_earlier_export else _SIDE_FILES:
        if (old := path.parent / name).exists() and not filecmp.cmp(old, written / name, False):
            raise InputError(
                f"{old} exists, and the export would replace it. Give the model a folder of its "
                f"own, as in --output={path.parent / path.stem / path.name}"
            )


def export_onnx(folder: Path, path: Path) -> float:
    """Exports a model folder to `path`, and returns its largest error in probability.

    The tokenizer, `config.json` and `labels.json` go beside it. If the check fails, nothing does.
    """
    with tempfile.TemporaryDirectory() as scratch, scratch_beside(path) as written:
        export_classifier(folder, source := Path(scratch, "transformers"))
        for module in ("torch", "onnxscript", "onnxruntime"):
            import_extra(module, "onnx")
        pipeline = load_pipeline(folder)
        spec, tokenizer = pipeline.spec, _write_tokenizer(pipeline, source)
        remembered = {"template": spec.template, "classes": spec.classes} if spec.template else {}
        write_json(source / "labels.json", {"labels": spec.labels, **remembered})
        _refuse_to_replace(source, path)
        names = read_json(source / "tokenizer_config.json")["model_input_names"]
        try:
            with _quietly():
                _trace(source, graph_inputs(tokenizer, names, _TRACED), written / path.name)
        except RuntimeError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(f"PyTorch could not export {folder} to ONNX: {cause}") from error
        scorer = PairScorer(pipeline, restore_model(pipeline, folder))
        if not (difference := _largest_error(scorer, tokenizer, written / path.name)) <= TOLERANCE:
            raise InputError(
                f"ONNX Runtime's probabilities differ from ours by {difference:.0e}, which is over "
                f"{TOLERANCE:.0e}, so nothing was written."
            )
        for name in _SIDE_FILES:
            (written / name).write_bytes((source / name).read_bytes())
        move_files(written, path.parent)
    return difference
