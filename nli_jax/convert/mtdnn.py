"""Converts MT-DNN's `.pt` files, which hold an encoder and any linear or SAN heads."""

import dataclasses
import re
from pathlib import Path
from typing import Any

from nli_jax.convert.converted import Converted, Options, choose_labels, fill_model, is_placeholder
from nli_jax.convert.encoder_config import encoder_sizes
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.convert.tensor_names import plain_names
from nli_jax.data.labels import CONTRADICTION, ENTAILMENT, NEUTRAL
from nli_jax.inference.pipeline import ModelSpec, Pipeline
from parser_port.errors import InputError
from parser_port.io.torch_files import load_torch_object, to_numpy
from parser_port.io.weights import Arrays, Source, linear_sources

_LABELS = {
    "snli": [CONTRADICTION, NEUTRAL, ENTAILMENT],
    "mnli": [CONTRADICTION, NEUTRAL, ENTAILMENT],
    "scitail": [NEUTRAL, ENTAILMENT],
}
_SINGLE_SENTENCE = ("cola", "sst")
_UNUSED_SAN_TENSORS = ("alpha", "query_wsum.att.linear.bias")


def convert_mtdnn(path: Path, options: Options) -> Converted:
    saved = load_torch_object(path, path)
    if not (isinstance(saved, dict) and "state" in saved and isinstance(saved.get("config"), dict)):
        raise InputError(
            f"{path} is not an MT-DNN checkpoint: it lacks `state` or `config`. "
            "For a Hugging Face model, name its folder."
        )
    config, tensors = saved["config"], plain_names(to_numpy(saved["state"], path))
    sizes = encoder_sizes(config, path)
    sources: dict[str, Source] = {}
    heads: dict[str, Any] = {}
    droppable = []
    for number, name in enumerate(_task_names(config, tensors, path)):
        prefix = f"scoring_list.{number}"
        is_san = any(tensor.startswith(f"{prefix}.rnn.") for tensor in tensors)
        output = f"{prefix}.classifier.proj" if is_san else prefix
        if (weight := f"{output}.weight") not in tensors:
            raise InputError(f"The weights in {path} do not fit: tensor {weight} is missing.")
        heads[name] = {
            "kind": "san" if is_san else "linear",
            "labels": _labels(name, len(tensors[weight]), options, path),
            "pairs": not name.startswith(_SINGLE_SENTENCE),
        }
        sources |= linear_sources(f"heads.{name}.output", output)
        if is_san:
            sources |= _san_sources(f"heads.{name}", prefix)
            droppable += [f"{prefix}.{tensor}" for tensor in _UNUSED_SAN_TENSORS]
    task = _default_task(heads, options, path)
    encoder = dataclasses.asdict(sizes)
    architecture = {"encoder": encoder, "heads": heads, "task": task, "head_dropout": 0.1}
    spec = ModelSpec("mtdnn_multitask", architecture, list(heads[task]["labels"]) if task else [])
    featurizer = Checkpoint(options.tokenizer).featurizer(sizes)
    pipeline = Pipeline(spec, dataclasses.replace(featurizer, hypothesis_first=True))
    converted = fill_model(pipeline, tensors, path, sources, droppable)
    other_entries = sorted(saved.keys() - {"state", "config"})
    return converted._replace(dropped=converted.dropped + other_entries)


def _task_names(config: dict[str, Any], tensors: Arrays, path: Path) -> list[str]:
    """Returns each head's task name. MT-DNN orders heads as `train_datasets` first lists them."""
    numbers = {int(m[1]) for name in tensors if (m := re.match(r"scoring_list\.(\d+)\.", name))}
    count = max(numbers, default=-1) + 1
    listed = config.get("train_datasets") or []
    listed = listed.split(",") if isinstance(listed, str) else listed
    names = list(dict.fromkeys(re.split(r"[_.]", name)[0] for name in listed))
    if count and len(names) > count:
        raise InputError(f"{path} lists {len(names)} tasks but has only {count} heads.")
    return names if len(names) == count else [f"task{number}" for number in range(count)]


def _labels(task: str, classes: int, options: Options, path: Path) -> list[str]:
    """Returns a head's class names: known, given by the user, or numbers. Regression has none."""
    if classes == 1:
        return []
    known = _LABELS.get(task, [])
    if len(known) == classes:
        return known
    numbers = [str(number) for number in range(classes)]
    if options.labels and len(options.labels) == classes and not task.startswith(_SINGLE_SENTENCE):
        return choose_labels(numbers, options.labels, path)
    return numbers


def _default_task(heads: dict[str, Any], options: Options, path: Path) -> str:
    """Returns the first pair task with named classes that fit `--labels`, and applies those."""
    candidates = {
        name: head["labels"] for name, head in heads.items() if head["labels"] and head["pairs"]
    }
    for name, labels in candidates.items():
        if not all(map(is_placeholder, labels)) and len(options.labels or labels) == len(labels):
            heads[name]["labels"] = choose_labels(labels, options.labels, path)
            return name
    for labels in candidates.values():
        choose_labels(labels, options.labels, path)  # Raises an error that names the problem.
    return next(iter(heads), "")


def _san_sources(module: str, prefix: str) -> dict[str, Source]:
    sources = linear_sources(f"{module}.query", f"{prefix}.attn.score_func.linear")
    sources[f"{module}.summary"] = Source(f"{prefix}.query_wsum.att.linear.weight", transposed=True)
    for layer, suffix in (("from_input", "ih"), ("from_state", "hh")):
        sources[f"{module}.{layer}.kernel"] = Source(
            f"{prefix}.rnn.weight_{suffix}", transposed=True
        )
        sources[f"{module}.{layer}.bias"] = Source(f"{prefix}.rnn.bias_{suffix}")
    return sources
