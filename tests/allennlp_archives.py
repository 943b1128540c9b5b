"""Writes archives in AllenNLP's layout, and computes in NumPy what AllenNLP would."""

import io
import json
import tarfile

import numpy as np

from tests.samples import WORDS, random_tensors, sigmoid

TOKENS = ["@@UNKNOWN@@", "The", *WORDS]
XPOS = ["@@UNKNOWN@@", "DT", "NN", "VBZ"]
LABELS = ["root", "det", "nsubj", "dobj", "punct"]


def parser_tensors(layers=2, hidden=5, cell="", highway=True, seed=0):
    word, tag, arc, label = 7, 3, 6, 4
    shapes = {
        "text_field_embedder.token_embedder_tokens.weight": (len(TOKENS) + 1, word),
        "_pos_tag_embedding.weight": (len(XPOS) + 1, tag),
        "_head_sentinel": (1, 1, 2 * hidden),
        "arc_attention._weight_matrix": (arc + 1, arc + 1),
        "arc_attention._bias": (1,),
        "tag_bilinear.weight": (len(LABELS), label, label),
        "tag_bilinear.bias": (len(LABELS),),
    }
    for role in ("head", "child"):
        for task, size in (("arc", arc), ("tag", label)):
            shapes[f"{role}_{task}_feedforward._linear_layers.0.weight"] = (size, 2 * hidden)
            shapes[f"{role}_{task}_feedforward._linear_layers.0.bias"] = (size,)
    inputs, states = (6 * hidden, 5 * hidden) if highway else (4 * hidden, 4 * hidden)
    for layer in range(layers):
        for direction in ("forward", "backward"):
            prefix = f"encoder._module.{direction}_layer_{layer}.{cell}"
            shapes[f"{prefix}input_linearity.weight"] = (
                inputs,
                2 * hidden if layer else word + tag,
            )
            shapes[f"{prefix}state_linearity.weight"] = (states, hidden)
            shapes[f"{prefix}state_linearity.bias"] = (states,)
    return random_tensors(shapes, seed)


def write_archive(path, config, tensors, namespaces, extra=None):
    import torch

    state = io.BytesIO()
    torch.save({name: torch.from_numpy(array) for name, array in tensors.items()}, state)
    files = {
        "config.json": json.dumps(config).encode(),
        "weights.th": state.getvalue(),
        **{f"vocabulary/{n}.txt": "\n".join([*e, ""]).encode() for n, e in namespaces.items()},
        **(extra or {}),
    }
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def write_parser_archive(path, tensors, tags=XPOS, extra=None, **model):
    model = {"type": "biaffine_parser", "encoder": {"type": "stacked_bidirectional_lstm"}, **model}
    namespaces = {"tokens": TOKENS, "pos": tags, "head_tags": LABELS}
    return write_archive(path, {"model": model}, tensors, namespaces, extra)


def ids(entries, vocabulary):
    return [vocabulary.index(entry) + 1 if entry in vocabulary else 1 for entry in entries]


def parser_states(tensors, tokens, tags):
    tensors = {name.replace("cell.", ""): array for name, array in tensors.items()}
    states = np.hstack(
        [
            tensors["text_field_embedder.token_embedder_tokens.weight"][ids(tokens, TOKENS)],
            tensors["_pos_tag_embedding.weight"][ids(tags, XPOS)],
        ]
    ).astype(np.float64)
    for layer in range(sum("forward_layer" in name for name in tensors) // 3):
        forward = _direction(tensors, f"encoder._module.forward_layer_{layer}.", states)
        backward = _direction(tensors, f"encoder._module.backward_layer_{layer}.", states[::-1])
        states = np.hstack([forward, backward[::-1]])
    return states


def _direction(tensors, prefix, inputs):
    recurrent = tensors[f"{prefix}state_linearity.weight"]
    size = recurrent.shape[1]
    h, c, outputs = np.zeros(size), np.zeros(size), []
    for x in inputs:
        p = (tensors[f"{prefix}input_linearity.weight"] @ x).reshape(-1, size)
        q = (recurrent @ h + tensors[f"{prefix}state_linearity.bias"]).reshape(-1, size)
        c = sigmoid(p[0] + q[0]) * np.tanh(p[2] + q[2]) + sigmoid(p[1] + q[1]) * c
        h = sigmoid(p[3] + q[3]) * np.tanh(c)
        if len(p) == 6:
            r = sigmoid(p[4] + q[4])
            h = r * h + (1 - r) * p[5]
        outputs.append(h)
    return np.array(outputs)
