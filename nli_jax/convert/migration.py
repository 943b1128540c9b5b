"""Migrates the Hugging Face classifiers that release b1329d1 converted, as they are loaded.

That release took every tokenizer for BERT's: it cut pairs at the encoder's last position and on the
right, and gave segment ids to BERT alone. The folder has the tokenizer's own settings, though.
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
    """Reads a model folder's pipeline, and corrects its tokenizer if b1329d1 converted it.

    A model that was trained keeps the settings that it was trained with.
    """
    pipeline = read_pipeline(folder)
    spec, featurizer = pipeline.spec, pipeline.featurizer
    if (spec.name, spec.fusion.kind) != ("bert", "none") or not isinstance(
        featurizer, SubwordFeaturizer
    ):
        return pipeline
    sizes = saved_sizes(spec.architecture["encoder"])
    in_a_workdir = folder.name == NAMES.model.name and (folder.parent / NAMES.metrics).exists()
    is_later = "cut_side" in read_json(folder / "pieces.json")
    if is_later or in_a_workdir or featurizer.max_pieces != sizes.max_pieces:
        return pipeline
    featurizer, sizes = featurizer_and_sizes(load_tokenizer(folder, sizes, folder), sizes, folder)
    architecture = spec.architecture | {"encoder": dataclasses.asdict(sizes)}
    return Pipeline(
        dataclasses.replace(spec, architecture=architecture),
        dataclasses.replace(featurizer, longer_gains=True),
    )
