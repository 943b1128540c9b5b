"""Writes a classifier as a folder for Transformers, with a model card."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nli_jax.convert.encoder_config import classifier_config
from nli_jax.convert.migration import load_pipeline
from nli_jax.convert.tensor_names import full_sources
from nli_jax.inference import model_folder
from nli_jax.inference.pipeline import ModelSpec
from nli_jax.inference.subword_featurizer import SubwordFeaturizer
from nli_jax.models.bert import BertClassifier
from nli_jax.models.encoders.table import ARCHITECTURES, saved_sizes
from nli_jax.models.registry import model_kind
from nli_jax.runtime.document import Block, Heading, Table, to_markdown
from nli_jax.runtime.locations import portable
from nli_jax.runtime.outputs import folder_output
from nli_jax.runtime.workdir_paths import WorkdirPaths
from parser_port.errors import InputError
from parser_port.io import weights
from parser_port.io.storage import read_json, write_json


def _training_section(config: dict[str, Any], results: dict[str, Any]) -> Iterator[Block]:
    data, start = config["data"], config["train"]["init_from"] or config["encoder"]
    subset = f", which has {results['subset_of']:,}" if "subset_of" in results else ""
    unit = "texts" if data.get("template") else "pairs"
    yield (
        f"Fine-tuned from {portable(start)} on {results['train_count']:,} {unit} of "
        f"{portable(data['train']) or data['name']}{subset}. It is the best on dev, at step "
        f"{results['best_step']:,} of {results['steps']:,}."
    )
    yield Heading(2, "Scores")
    rows = [
        [
            split,
            portable(data.get(split) or data["train"]) or data["name"],
            f"{scores['count']:,}",
            f"{100 * scores['accuracy']:.1f}" + (" (two-way)" if "merged" in scores else ""),
        ]
        for split, scores in results.items()
        if isinstance(scores, dict) and "accuracy" in scores
    ]
    yield Table(["split", "data", unit, "accuracy"], rows, [unit, "accuracy"])


def _template_note(spec: ModelSpec) -> str:
    return f'It classifies texts by the template "{spec.template}" into: {", ".join(spec.classes)}.'


def _model_card(spec: ModelSpec, featurizer: SubwordFeaturizer, folder: Path) -> str:
    blocks: list[Block] = [
        Heading(1, "A natural language inference classifier"),
        f"Exported by nli-jax. Give it the premise first and the hypothesis second, in at most "
        f"{featurizer.max_pieces:,} subword tokens together.",
        Heading(2, "Labels"),
        Table(["logit", "label"], [[str(n), x] for n, x in enumerate(spec.labels)], ["logit"]),
        *[_template_note(spec)] * bool(spec.template),
        Heading(2, "Data"),
    ]
    workdir = WorkdirPaths(folder.resolve().parent)
    if workdir.model == folder.resolve() and workdir.results.is_file():
        blocks += _training_section(read_json(workdir.config), read_json(workdir.results))
    elif source := model_folder.converted_from(folder):
        blocks += [f"Converted from {source}, with no training. Its card has its data and scores."]
    else:
        blocks += ["Not known. Export from a finished run's workdir to give its data and scores."]
    tags = ["natural-language-inference", "zero-shot-classification"]
    metadata = "library_name: transformers\npipeline_tag: text-classification"
    return f"---\n{metadata}\ntags: {json.dumps(tags)}\n---\n\n{to_markdown(blocks)}"


def _portable_settings(settings: dict[str, Any], has_segments: bool) -> dict[str, Any]:
    """Returns a tokenizer's settings under the names that Transformers 4 and 5 both read."""
    settings = dict(settings)
    if settings.get("tokenizer_class") == "TokenizersBackend":
        settings["tokenizer_class"] = "PreTrainedTokenizerFast"
    if isinstance(settings.get("extra_special_tokens"), list):
        settings["additional_special_tokens"] = settings.pop("extra_special_tokens")
    # The two versions have different defaults for the input names.
    segments = ["token_type_ids"] if has_segments else []
    return settings | {"model_input_names": ["input_ids", *segments, "attention_mask"]}


def export_classifier(folder: Path, output: Path) -> None:
    """Exports a model folder for `AutoModelForSequenceClassification` and `AutoTokenizer`."""
    pipeline = load_pipeline(folder)
    spec, featurizer = pipeline.spec, pipeline.featurizer
    is_classifier = model_kind(spec.name).build is BertClassifier
    if not is_classifier or not isinstance(featurizer, SubwordFeaturizer):
        raise InputError(
            f"export takes a single-head transformer, but {folder} holds {spec.variant}, for which "
            "Transformers has no class. Serve it with nli_jax.load."
        )
    if (fusion := spec.fusion.kind) != "none":
        raise InputError(
            f"{folder} has the fusion {fusion}, so it needs the parser, which Transformers and "
            "ONNX Runtime cannot run. Serve it with nli_jax.load, or train it without syntax."
        )
    if featurizer.hypothesis_first:
        raise InputError(f"{folder} reads the hypothesis first, which Transformers cannot record.")
    sizes, arrays = saved_sizes(spec.architecture["encoder"]), model_folder.read_weights(folder)
    sources = full_sources(pipeline.abstract_model(), ARCHITECTURES[sizes.model_type])
    tensors = {
        source.name: arrays[name].T if source.transposed else arrays[name]
        for name, source in sources.items()
    }
    config = classifier_config(sizes, spec.labels, spec.architecture["pooled_dropout"])
    truncation = {"model_max_length": featurizer.max_pieces, "truncation_side": featurizer.cut_side}
    settings = _portable_settings(featurizer.tokenizer_config, sizes.has_segments) | truncation
    with folder_output(output) as partial:
        write_json(partial / "config.json", config)
        weights.write_arrays(partial / "model.safetensors", tensors, {"format": "pt"})
        dataclasses.replace(featurizer, tokenizer_config=settings).save_tokenizer(partial)
        (partial / "README.md").write_text(_model_card(spec, featurizer, folder), encoding="utf-8")
