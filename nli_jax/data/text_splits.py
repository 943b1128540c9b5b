"""Reads the labelled texts that a config with `data.template` trains and is scored on."""

from nli_jax.data.formats.labelled_texts import TEXT_ROLES, read_labelled_texts
from nli_jax.data.held_out import with_dev
from nli_jax.data.pairs import words_of
from nli_jax.data.sets.named import user_files
from nli_jax.data.settings import DataSettings
from nli_jax.data.splits import Splits, labelled, parse_read_options, sampled
from parser_port.errors import InputError


def read_text_splits(data: DataSettings) -> tuple[Splits, dict[str, int]]:
    """Returns each split's labelled texts, and the number of unlabelled rows left out of each."""
    if not data.train:
        raise InputError("data.template needs data.train, a file of texts and their labels.")
    options = parse_read_options(data.columns, data.labels, data.encoding, TEXT_ROLES)
    rows = {
        name: read_labelled_texts(file.path, options) for name, file in user_files(data).items()
    }
    splits = {name: labelled(found, getattr(data, name)) for name, found in rows.items()}
    left_out = {name: len(rows[name]) - len(splits[name]) for name in rows}
    splits = with_dev(splits, lambda pair: ([" ".join(words_of(pair.premise.text))], pair.label))
    return splits | {"train": sampled(splits["train"], data.train_size)}, left_out
