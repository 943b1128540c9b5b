"""MT-DNN's `.pt` files: an encoder, alone or under linear and SAN heads."""

import dataclasses
import re
from pathlib import Path
from typing import Any

from nli_jax.convert.converted import Converted, Options, choose_labels, filled, is_placeholder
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
_WITHOUT_EFFECT = ("alpha", "query_wsum.att.linear.bias")


def convert_mtdnn(path: Path, options: Options) -> Converted:
    saved = load_torch_object(path, path)
    if (
        not isinstance(saved, dict)
        or "state" not in saved
        or not isinstance(saved.get("config"), dict)
    ):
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
        if f"{output}.weight" not in tensors:
            raise InputError(
                f"The weights in {path} do not fit: tensor {output}.weight is missing."
            )
        heads[name] = {
            "kind": "san" if is_san else "linear",
            "labels": _labels(name, len(tensors[f"{output}.weight"]), options, path),
            "pairs": not name.startswith(_SINGLE_SENTENCE),
        }
        sources |= linear_sources(f"heads.{name}.output", output)
        if is_san:
            sources |= _san_sources(f"heads.{name}", prefix)
            droppable += [f"{prefix}.{tensor}" for tensor in _WITHOUT_EFFECT]
    task = _answering_task(heads, options, path)
    architecture = {
        "encoder": dataclasses.asdict(sizes),
        "heads": heads,
        "task": task,
        "head_dropout": 0.1,
    }
    spec = ModelSpec("mtdnn_multitask", architecture, list(heads[task]["labels"]) if task else [])
    featurizer = dataclasses.replace(
        Checkpoint(options.tokenizer).featurizer(sizes), hypothesis_first=True
    )
    converted = filled(Pipeline(spec, featurizer), tensors, path, sources, droppable)
    return converted._replace(
        dropped=converted.dropped + sorted(saved.keys() - {"state", "config"})
    )


def _task_names(config: dict[str, Any], tensors: Arrays, path: Path) -> list[str]:
    """The name of each head, in order.

    Heads are numbered by their task's first place in `train_datasets`.
    """
    numbers = {int(m[1]) for name in tensors if (m := re.match(r"scoring_list\.(\d+)\.", name))}
    count = max(numbers, default=-1) + 1
    listed = config.get("train_datasets") or []
    listed = listed.split(",") if isinstance(listed, str) else listed
    names = list(dict.fromkeys(re.split(r"[_.]", name)[0] for name in listed))
    if count and len(names) > count:
        raise InputError(f"{path} lists {len(names)} tasks but has only {count} heads.")
    return names if len(names) == count else [f"task{number}" for number in range(count)]


def _labels(task: str, classes: int, options: Options, path: Path) -> list[str]:
    if classes == 1:
        return []
    known = _LABELS.get(task, [])
    if len(known) == classes:
        return known
    numbers = [str(number) for number in range(classes)]
    if options.labels and len(options.labels) == classes and not task.startswith(_SINGLE_SENTENCE):
        return choose_labels(numbers, options.labels, path)
    return numbers


def _answering_task(heads: dict[str, Any], options: Options, path: Path) -> str:
    """The first head that labels pairs by name, or the first that `--labels` describes."""
    candidates = {
        name: head["labels"] for name, head in heads.items() if head["labels"] and head["pairs"]
    }
    for name, labels in candidates.items():
        if not all(map(is_placeholder, labels)) and len(options.labels or labels) == len(labels):
            heads[name]["labels"] = choose_labels(labels, options.labels, path)
            return name
    for labels in candidates.values():
        choose_labels(labels, options.labels, path)  # Says what is wrong with the labels.
    return next(iter(heads), "")


def _san_sources(ours: str, theirs: str) -> dict[str, Source]:
    sources = linear_sources(f"{ours}.query", f"{theirs}.attn.score_func.linear")
    sources[f"{ours}.summary"] = Source(f"{theirs}.query_wsum.att.linear.weight", transposed=True)
    for layer, suffix in (("from_input", "ih"), ("from_state", "hh")):
        sources[f"{ours}.{layer}.kernel"] = Source(f"{theirs}.rnn.weight_{suffix}", transposed=True)
        sources[f"{ours}.{layer}.bias"] = Source(f"{theirs}.rnn.bias_{suffix}")
    return sources
