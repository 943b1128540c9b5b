"""Loads a model folder's pipeline, migrating the classifiers that release b1329d1 converted.

That release treated every tokenizer as BERT's: it truncated pairs on the right, at the encoder's
last position, and gave segment ids only to BERT. The tokenizer's files in the folder still have the
right settings, so they are read again.
"""

import dataclasses
from pathlib import Path

from nli_jax.convert.tokenizer import featurizer_and_sizes, load_tokenizer
from nli_jax.inference.model_folder import read_pipeline
from nli_jax.inference.pipeline import Pipeline
from nli_jax.inference.subword_featurizer import SubwordFeaturizer
from nli_jax.models.encoders.table import saved_sizes
from nli_jax.runtime.workdir_paths import NAMES
from parser_port.io.storage import read_json


def load_pipeline(folder: Path) -> Pipeline:
    """Reads a model folder's pipeline, and corrects its featurizer if b1329d1 converted it.

    A trained model is never changed, since it must keep the settings that it was trained with.
    """
    pipeline = read_pipeline(folder)
    spec, featurizer = pipeline.spec, pipeline.featurizer
    is_plain_bert = spec.name == "bert" and spec.fusion.kind == "none"
    if not is_plain_bert or not isinstance(featurizer, SubwordFeaturizer):
        return pipeline
    sizes = saved_sizes(spec.architecture["encoder"])
    was_trained = folder.name == NAMES.model.name and (folder.parent / NAMES.metrics).exists()
    is_from_later_release = "cut_side" in read_json(folder / "pieces.json")
    if is_from_later_release or was_trained or featurizer.max_pieces != sizes.max_pieces:
        return pipeline
    featurizer, sizes = featurizer_and_sizes(load_tokenizer(folder, sizes, folder), sizes, folder)
    architecture = spec.architecture | {"encoder": dataclasses.asdict(sizes)}
    spec = dataclasses.replace(spec, architecture=architecture)
    return Pipeline(spec, dataclasses.replace(featurizer, longer_gains=True))
