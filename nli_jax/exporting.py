"""Exports a model for Transformers or for ONNX Runtime, by the name of the output."""

import os
from pathlib import Path

from nli_jax.convert.export import export_classifier
from nli_jax.convert.onnx import export_onnx
from nli_jax.loading import find_folder
from nli_jax.runtime.outputs import FOLDER, output_format


def export(model: str | os.PathLike[str], output: str | os.PathLike[str]) -> str:
    """Exports a transformer that uses no syntax, and returns a sentence on what was written.

    Args:
        model: Anything that `load` takes.
        output: A name that ends in `.onnx`, beside which the tokenizer and the labels are written;
            or a new folder, for Transformers.
    """
    path = Path(output).expanduser()
    if output_format(path, (FOLDER, "onnx")) == FOLDER:
        export_classifier(find_folder(model), path)
        return f"Wrote {path}, which Transformers loads as a sequence classifier."
    error = export_onnx(find_folder(model), path)
    return (
        f"Wrote {path}, with its tokenizer and labels.json beside it. ONNX Runtime's "
        f"probabilities were within {error:.0e} of ours."
    )
