"""Hugging Face sequence classifiers, in and out."""

import dataclasses
from pathlib import Path

from nli_jax.convert.bert_tensors import BUFFERS, HEADS, classifier_sources
from nli_jax.convert.converted import Converted, Options, choose_labels, filled
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.inference import model_folder
from nli_jax.inference.piece_reader import PieceReader
from nli_jax.inference.pipeline import ModelSpec, Pipeline
from nli_jax.models.bert import BertClassifier
from nli_jax.models.registry import model_kind
from parser_port.errors import InputError
from parser_port.io import weights
from parser_port.io.storage import atomic_folder, write_json

_ONE_LABEL = "single_label_classification"


def convert_classifier(source: str, options: Options) -> Converted:
    checkpoint = Checkpoint(source)
    output, tensors = f"{HEADS[checkpoint.sizes.model_type][1]}.weight", checkpoint.tensors()
    declared = checkpoint.config.get("architectures") or ["SequenceClassification"]
    if output not in tensors or not declared[0].endswith("SequenceClassification"):
        found = f"tensor {output} is missing" if output not in tensors else f"it is a {declared[0]}"
        raise InputError(
            f"{source} is not a sequence classifier: {found}. An encoder needs no conversion; "
            "train on it with --config.encoder."
        )
    if (classes := len(tensors[output])) < 2:
        raise InputError(f"{source} gives one score, not classes, so it is not an NLI model.")
    if (problem := checkpoint.config.get("problem_type")) not in (None, _ONE_LABEL):
        raise InputError(
            f"{source} has the problem_type {problem!r}, so its scores are no softmax over "
            "classes. To train a new head on its encoder, give it as --config.encoder."
        )
    names = checkpoint.config.get("id2label") or {}
    names = names if len(names) == classes else {}  # Else they are left from another head.
    own = [str(names.get(str(i), i)) for i in range(classes)]
    reader, sizes = checkpoint.reader_and_sizes()
    reader = dataclasses.replace(reader, longer_gains=True)
    rate = checkpoint.config.get("classifier_dropout")
    architecture = {
        "encoder": dataclasses.asdict(sizes),
        "pooled_dropout": sizes.hidden_dropout_prob if rate is None else rate,
    }
    spec = ModelSpec("bert", architecture, choose_labels(own, options.labels, source))
    unread = ["pooler.dense.weight", "pooler.dense.bias"] if sizes.model_type == "roberta" else []
    sources = classifier_sources(sizes.num_hidden_layers, sizes.model_type)
    return filled(Pipeline(spec, reader), tensors, source, sources, [*BUFFERS, *unread])


def export_classifier(model: str, output: Path) -> None:
    """Writes a folder for `AutoModelForSequenceClassification` and `AutoTokenizer`."""
    folder = model_folder.find_folder(model)
    pipeline = model_folder.load_pipeline(folder)
    spec, reader = pipeline.spec, pipeline.reader
    if model_kind(spec.name).build is not BertClassifier or not isinstance(reader, PieceReader):
        raise InputError(
            f"export takes a BERT or RoBERTa classifier, and {model} holds {spec.name}."
        )
    if spec.fusion.kind != "none":
        raise InputError(
            f"{model} has the fusion {spec.fusion.kind}, which Transformers cannot run."
        )
    if reader.hypothesis_first:
        raise InputError(
            f"{model} reads the hypothesis first, which a Transformers folder cannot say."
        )
    encoder, arrays = spec.architecture["encoder"], model_folder.read_weights(folder)
    kind = encoder["model_type"]
    tensors = {
        (source.name if source.name.startswith("classifier.") else f"{kind}.{source.name}"): (
            arrays[name].T if source.transposed else arrays[name]
        )
        for name, source in classifier_sources(encoder["num_hidden_layers"], kind).items()
    }
    config = {
        **{name: value for name, value in encoder.items() if name != "reads_segments"},
        "architectures": [f"{kind.capitalize()}ForSequenceClassification"],
        "classifier_dropout": spec.architecture["pooled_dropout"],
        "id2label": dict(enumerate(spec.labels)),
        "label2id": {label: number for number, label in enumerate(spec.labels)},
    }
    cutting = {"model_max_length": reader.max_pieces, "truncation_side": reader.cut_side}
    settings = reader.tokenizer_config | cutting
    with atomic_folder(output) as partial:
        write_json(partial / "config.json", config)
        weights.write_arrays(partial / "model.safetensors", tensors, {"format": "pt"})
        dataclasses.replace(reader, tokenizer_config=settings).save_tokenizer(partial)
