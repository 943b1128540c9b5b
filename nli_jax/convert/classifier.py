"""Converts Hugging Face sequence classifiers."""

import dataclasses
from pathlib import Path

from nli_jax.convert.converted import Converted, Options, choose_labels, fill_model
from nli_jax.convert.encoder_config import head_dropout
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.convert.tensor_names import plain_sources
from nli_jax.data.labels import standard_label
from nli_jax.inference import model_folder
from nli_jax.inference.linked_weights import link_weights
from nli_jax.inference.pipeline import ModelSpec, Pipeline
from nli_jax.runtime.locations import portable
from parser_port.errors import InputError

_SINGLE_LABEL = "single_label_classification"


def _class_names(checkpoint: Checkpoint, classes: int, options: Options) -> list[str]:
    """Returns the checkpoint's class names, or numbers if its config has no reliable ones."""
    numbers = [str(number) for number in range(classes)]
    by_number = checkpoint.config.get("id2label") or {}
    if by_number.keys() != set(numbers):  # These names are left over from another head.
        return numbers
    names = [standard_label(str(by_number[number])) or by_number[number] for number in numbers]
    # Transformers' classification pipeline goes by id2label, and its zero-shot one by label2id.
    label2id = checkpoint.config.get("label2id") or {}
    by_name = {standard_label(name): str(number) for name, number in label2id.items()}
    if [by_name.get(name, str(number)) for number, name in enumerate(names)] == numbers:
        return names
    if options.labels is None:
        raise InputError(
            f"In the config of {checkpoint.source}, id2label is {by_number} but label2id is "
            f"{label2id}. Give the right order to convert, as in --labels={','.join(names)}."
        )
    return numbers


def link_classifier(source: str, folder: Path) -> None:
    """Writes a model folder for a classifier, whose weights stay in the checkpoint's files."""
    checkpoint = Checkpoint(source)
    converted = convert_classifier(checkpoint, Options())
    plain = plain_sources(converted.model, checkpoint.architecture).items()
    sources = {
        name: found._replace(name=checkpoint.saved_name(found.name)) for name, found in plain
    }
    folder.mkdir(parents=True)
    model_folder.save_pipeline(converted.pipeline, folder)
    model_folder.save_source(portable(source), folder)
    link_weights(folder, checkpoint.weight_files(), sources)


def convert_classifier(checkpoint: Checkpoint, options: Options) -> Converted:
    """Returns a checkpoint as a model. Raises InputError if it is not a single-label classifier."""
    source = checkpoint.source
    output, tensors = f"{checkpoint.architecture.head['output']}.weight", checkpoint.tensors()
    declared = checkpoint.config.get("architectures") or ["SequenceClassification"]
    if output not in tensors or not declared[0].endswith("SequenceClassification"):
        found = f"tensor {output} is missing" if output not in tensors else f"it is a {declared[0]}"
        raise InputError(
            f"{source} is not a sequence classifier: {found}. An encoder needs no conversion; "
            "train on it with --config.encoder."
        )
    if (classes := len(tensors[output])) < 2:
        raise InputError(f"{source} gives one score, not classes, so it is not an NLI model.")
    if (problem := checkpoint.config.get("problem_type")) not in (None, _SINGLE_LABEL):
        raise InputError(
            f"{source} has the problem_type {problem!r}, so its scores are not a softmax over "
            "classes. To train a new head on its encoder, give it as --config.encoder."
        )
    class_names = _class_names(checkpoint, classes, options)
    featurizer, sizes = checkpoint.featurizer_and_sizes()
    featurizer = dataclasses.replace(featurizer, longer_gains=True)
    rate = head_dropout(checkpoint.config, sizes)
    architecture = {"encoder": dataclasses.asdict(sizes), "pooled_dropout": rate}
    spec = ModelSpec("bert", architecture, choose_labels(class_names, options.labels, source))
    return fill_model(Pipeline(spec, featurizer), tensors, source, {})
