"""Detects a checkpoint's format, and converts the checkpoint to a model folder."""

from pathlib import Path

from nli_jax.convert.allennlp import convert_nli_archive
from nli_jax.convert.classifier import convert_classifier
from nli_jax.convert.converted import BERT_TOKENIZER, Converted, Options
from nli_jax.convert.hub import refuse_file_or_address
from nli_jax.convert.huggingface import Checkpoint
from nli_jax.convert.mtdnn import convert_mtdnn
from nli_jax.inference import model_folder
from nli_jax.runtime.locations import portable
from nli_jax.runtime.outputs import folder_output
from parser_port import folder as parser_folder
from parser_port.allennlp.archive import Archive, read_archive
from parser_port.allennlp.convert import convert_archive, is_parser
from parser_port.errors import InputError
from parser_port.io.weights import summarise

_TORCH_MAGIC = (b"PK", b"\x80")  # PyTorch saves a zip file, or formerly a stream of pickles.
_FILE_SUFFIXES = (".gz", ".tar", ".tgz", ".pt", ".bin", ".th", ".safetensors")


def convert(source: str, output: Path, options: Options) -> str:
    """Converts a checkpoint and returns a report. On an error, nothing is left at `output`."""
    with folder_output(output) as folder:
        found = _read(source, options)
        if isinstance(found, Archive):
            if options.labels:
                raise InputError(f"--labels does not apply to {source}, which is a parser.")
            parser = convert_archive(found, parser_folder.load().tagger)
            parser_folder.save(parser, folder)
            description = f"a parser with states {parser.width} wide, and the bundled tagger"
            loaded, dropped = len(found.tensors), []
        else:
            model_folder.save_pipeline(found.pipeline, folder)
            model_folder.save_weights(found.model, folder)
            model_folder.save_source(portable(source), folder)
            description, loaded, dropped = _describe(found), found.loaded, found.dropped
    return (
        f"Wrote {output}: {description}.\nLoaded: {loaded} tensors.\n"
        f"Dropped: {summarise(dropped)}.\nNewly initialised: nothing."
    )


def _read(source: str, options: Options) -> Archive | Converted:
    """Returns the converted NLI model in `source`, or the unconverted archive of a parser."""
    path = Path(source).expanduser()
    refuse_file_or_address(source)
    if not path.exists() and source.endswith(_FILE_SUFFIXES):
        raise InputError(f"There is no file {source}.")
    if model_folder.is_model(path):
        raise InputError(f"{source} is already an nli-jax model.")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(2).startswith(_TORCH_MAGIC):
                return convert_mtdnn(path, options)
    elif not (path / "weights.th").exists():
        if options.tokenizer not in (BERT_TOKENIZER, source):
            raise InputError(
                f"--tokenizer does not apply to {source}, which has its own tokenizer. To use "
                "another, copy its files into that folder."
            )
        return convert_classifier(Checkpoint(source), options)
    archive = read_archive(path)
    return archive if is_parser(archive) else convert_nli_archive(archive, options)


def _describe(converted: Converted) -> str:
    spec = converted.pipeline.spec
    if (heads := spec.heads) is not None:
        listed = "; ".join(
            f"{task} ({head['kind']}: {', '.join(head['labels']) or 'a score'})"
            for task, head in heads.items()
        )
        return "an MT-DNN encoder with " + (f"the heads {listed}" if heads else "no heads")
    fusion = "" if spec.fusion.kind == "none" else f"+{spec.fusion.kind}"
    return f"{(spec.name + fusion).upper()} with the labels {', '.join(spec.labels)}"
