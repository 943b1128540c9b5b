"""Recognises what kind of checkpoint a source is, and writes our folder for it."""

from pathlib import Path

from nli_jax.convert.allennlp import convert_nli_archive
from nli_jax.convert.classifier import convert_classifier
from nli_jax.convert.converted import Converted, Options
from nli_jax.convert.mtdnn import convert_mtdnn
from nli_jax.inference import model_folder
from nli_jax.runtime.locations import portable
from parser_port import folder as parser_folder
from parser_port.allennlp.archive import Archive, read_archive
from parser_port.allennlp.convert import convert_archive, is_parser
from parser_port.errors import InputError
from parser_port.io.storage import atomic_folder
from parser_port.io.weights import summarise

_TORCH_STARTS = (b"PK", b"\x80")  # A zip, or the older stream of pickles.
_FILE_ENDINGS = (".gz", ".tar", ".tgz", ".pt", ".bin", ".th")


def convert(source: str, output: Path, options: Options) -> str:
    """Returns a report for the user. On any error, nothing is left at `output`."""
    with atomic_folder(output) as folder:
        found = _read(source, options)
        if isinstance(found, Archive):
            parser = convert_archive(found, parser_folder.load().tagger)
            parser_folder.save(parser, folder)
            what = f"a parser with states {parser.width} wide, and the bundled tagger"
            loaded, dropped = len(found.tensors), []
        else:
            model_folder.save_pipeline(found.pipeline, folder)
            model_folder.save_weights(found.model, folder)
            model_folder.save_source(portable(source), folder)
            what, loaded, dropped = _describe(found), found.loaded, found.dropped
    return (
        f"Wrote {output}: {what}.\nLoaded: {loaded} tensors.\nDropped: {summarise(dropped)}.\n"
        "Newly initialised: nothing."
    )


def _read(source: str, options: Options) -> Archive | Converted:
    """A converted NLI model, or a parser's archive."""
    path = Path(source).expanduser()
    if not path.exists() and source.endswith(_FILE_ENDINGS):
        raise InputError(f"There is no file {source}.")
    if model_folder.is_model(path):
        raise InputError(f"{source} is already an nli-jax model.")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(2).startswith(_TORCH_STARTS):
                return convert_mtdnn(path, options)
    elif not (path / "weights.th").exists():
        return convert_classifier(source, options)
    archive = read_archive(path)
    return archive if is_parser(archive) else convert_nli_archive(archive, options)


def _describe(converted: Converted) -> str:
    spec = converted.pipeline.spec
    if (heads := spec.heads) is not None:
        listed = [
            f"{n} ({h['kind']}: {', '.join(h['labels']) or 'a score'})" for n, h in heads.items()
        ]
        return f"an MT-DNN encoder with {'the heads ' + '; '.join(listed) if heads else 'no heads'}"
    fusion = "" if spec.fusion.kind == "none" else f"+{spec.fusion.kind}"
    return f"{(spec.name + fusion).upper()} with the labels {', '.join(spec.labels)}"
