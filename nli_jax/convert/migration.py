"""Migrates the Hugging Face classifiers that release b1329d1 converted, as they are loaded.

That release took every tokenizer for BERT's: it cut pairs at the encoder's last position and on the
right, and gave segment ids to BERT alone. The folder has the tokenizer's own settings, though.
"""

import dataclasses
from pathlib import Path

from nli_jax.convert.tokenizer import load_tokenizer, reader_and_sizes
from nli_jax.inference.model_folder import read_pipeline
from nli_jax.inference.pipeline import Pipeline
from nli_jax.inference.subword_featurizer import PieceReader
from nli_jax.models.encoders.table import saved_sizes
from nli_jax.runtime.workdir_paths import NAMES
from parser_port.io.storage import read_json


def load_pipeline(folder: Path) -> Pipeline:
    """Reads a model folder's pipeline, and corrects its tokenizer if b1329d1 converted it.

    A model that was trained keeps the settings that it was trained with.
    """
    pipeline = read_pipeline(folder)
    spec, reader = pipeline.spec, pipeline.reader
    if (spec.name, spec.fusion.kind) != ("bert", "none") or not isinstance(reader, PieceReader):
        return pipeline
    sizes = saved_sizes(spec.architecture["encoder"])
    in_a_workdir = folder.name == NAMES.model.name and (folder.parent / NAMES.metrics).exists()
    is_later = "cut_side" in read_json(folder / "pieces.json")
    if is_later or in_a_workdir or reader.max_pieces != sizes.max_pieces:
        return pipeline
    reader, sizes = reader_and_sizes(load_tokenizer(folder, sizes, folder), sizes, folder)
    architecture = spec.architecture | {"encoder": dataclasses.asdict(sizes)}
    return Pipeline(
        dataclasses.replace(spec, architecture=architecture),
        dataclasses.replace(reader, longer_gains=True),
    )
