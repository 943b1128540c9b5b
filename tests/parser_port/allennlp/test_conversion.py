import json
import tarfile

import numpy as np
import pytest

import parser_port
from parser_port import InputError, folder
from tests import allennlp_archives as archives
from tests.parser_port.test_decoding import best_by_enumeration
from tests.samples import SHARED, needs_shared, softmax

pytestmark = pytest.mark.usefixtures("torch")
TOKENS, TAGS = ["The", "cat", "sees", "Zoë", "."], ["DT", "NN", "VBZ", "NNP", "DT"]


@pytest.fixture
def tiny_tagger(assets, monkeypatch):
    """Gives converted parsers a tagger that loads and compiles faster than the bundled one."""
    monkeypatch.setattr(folder, "BUNDLED", assets / "parser")


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "parser/model.tar.gz",
        "parser/model.gpu-style.tar.gz",
        "parser/model.retyped.tar.gz",
        "parser-allennlp2/model.tar.gz",
        "parser-allennlp2/model.gpu-style.tar.gz",
    ],
)
def test_matches_allennlp(name, tmp_path, command):
    archive = SHARED / "allennlp" / name
    assert command("convert", f"--source={archive}", f"--output={tmp_path / 'out'}").status == 0
    parser = parser_port.load(tmp_path / "out")
    cases = json.loads((archive.parent / "expected.json").read_text())["cases"]
    given = [case["tokens"] for case in cases], [case["pos_tags"] for case in cases]
    for case, states, parse in zip(cases, parser.encode(*given), parser.parse(*given), strict=True):
        np.testing.assert_allclose(states, case["encoder_states"], atol=1e-4, rtol=0)
        assert (parse.heads, parse.labels) == (case["heads"], case["labels"])


def expected_tree(tensors, states):
    nodes = np.vstack([tensors["_head_sentinel"][0], states])

    def project(name):
        prefix = f"{name}_feedforward._linear_layers.0."
        values = nodes @ tensors[f"{prefix}weight"].T + tensors[f"{prefix}bias"]
        return np.where(values > 0, values, np.expm1(values))

    dependents, heads = (np.c_[project(n), np.ones(len(nodes))] for n in ("head_arc", "child_arc"))
    arcs = softmax(dependents @ tensors["arc_attention._weight_matrix"] @ heads.T)
    bilinear = project("head_tag"), tensors["tag_bilinear.weight"], project("child_tag")
    labels = softmax(np.einsum("hi,kij,dj->dhk", *bilinear) + tensors["tag_bilinear.bias"])
    weights = arcs * labels.max(-1)
    weights[:, 0] = 0
    best = best_by_enumeration(weights)
    return best, [archives.LABELS[labels[d, h].argmax()] for d, h in enumerate(best, 1)]


@pytest.mark.parametrize(
    "shape", [{"layers": 1, "hidden": 9}, {"cell": "cell.", "layers": 3}, {"highway": False}]
)
@pytest.mark.usefixtures("tiny_tagger")
def test_other_sizes_and_layouts_match_the_formulas(shape, tmp_path):
    tensors = archives.parser_tensors(**shape)
    parser = parser_port.load(archives.write_parser_archive(tmp_path / "model.tar.gz", tensors))
    states = archives.parser_states(tensors, TOKENS, TAGS)
    np.testing.assert_allclose(parser.encode([TOKENS], [TAGS])[0], states, atol=1e-5)
    (parse,) = parser.parse([TOKENS], [TAGS])
    assert (parse.heads, parse.labels) == expected_tree(tensors, states)


@pytest.mark.parametrize("tags", [archives.XPOS, ["@@UNKNOWN@@", "DET", "NOUN", "VERB"]])
def test_the_bundled_tagger_supplies_the_tag_set_that_the_parser_knows(tags, tmp_path):
    path = archives.write_parser_archive(tmp_path / "a.tar.gz", archives.parser_tensors(), tags)
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    assert parser_port.load(tmp_path / "unpacked").parse(["The dog sleeps"])[0].tags == tags[1:]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"tag_bilinear.bias": None}, {}, "tag_bilinear.bias is missing"),
        ({"_pos_tag_embedding.weight": None}, {}, "_pos_tag_embedding.weight is missing"),
        ({"stray.weight": np.zeros(2)}, {}, "stray.weight has no place"),
        ({"_head_sentinel": np.zeros((1, 1, 3))}, {}, "_head_sentinel has shape"),
        ({}, {"encoder": {"type": "gru"}}, "encoder 'gru'"),
        ({}, {"type": "crf_tagger"}, "crf_tagger"),
        ({}, {"text_field_embedder": {"elmo": {"type": "elmo_token_embedder"}}}, "elmo"),
        ({}, {"extra": {"../escape": b""}}, "outside its folder"),
    ],
)
@pytest.mark.usefixtures("tiny_tagger")
def test_refusals_name_the_cause_and_write_nothing(changes, options, message, tmp_path, command):
    tensors = {n: a for n, a in (archives.parser_tensors() | changes).items() if a is not None}
    path = archives.write_parser_archive(tmp_path / "model.tar.gz", tensors, **options)
    outcome = command("convert", f"--source={path}", f"--output={tmp_path / 'out'}")
    assert outcome.status == 1
    assert message in outcome.err
    assert list(tmp_path.iterdir()) == [path]


def test_a_truncated_archive_is_refused(tmp_path):
    path = archives.write_parser_archive(tmp_path / "model.tar.gz", archives.parser_tensors())
    whole = path.read_bytes()
    for kept in (0, 100, len(whole) // 2, len(whole) - 4):
        path.write_bytes(whole[:kept])
        with pytest.raises(InputError, match="damaged or cut short"):
            parser_port.load(path)


def test_convert_keeps_an_existing_output(tmp_path, command):
    path = archives.write_parser_archive(tmp_path / "model.tar.gz", archives.parser_tensors())
    assert "already exists" in command("convert", f"--source={path}", f"--output={tmp_path}").err
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("bidirectional", "tagged"), [(True, True), (False, False)])
@pytest.mark.usefixtures("tiny_tagger")
def test_a_plain_lstm_matches_pytorch(bidirectional, tagged, torch, command, tmp_path):
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(7 + 3 * tagged, 5 if bidirectional else 10, 2, bidirectional=bidirectional)
    tensors = {n: a for n, a in archives.parser_tensors().items() if not n.startswith("encoder.")}
    tensors |= {f"encoder._module.{n}": a.numpy() for n, a in lstm.state_dict().items()}
    words = tensors["text_field_embedder.token_embedder_tokens.weight"]
    inputs = words[archives.ids(TOKENS, archives.TOKENS)]
    if tagged:
        inputs = np.c_[
            inputs, tensors["_pos_tag_embedding.weight"][archives.ids(TAGS, archives.XPOS)]
        ]
    else:
        del tensors["_pos_tag_embedding.weight"]
    states = lstm(torch.from_numpy(inputs))[0].detach().numpy()
    path = archives.write_parser_archive(tmp_path / "a.tar.gz", tensors, encoder={"type": "lstm"})
    assert command("convert", f"--source={path}", f"--output={tmp_path / 'out'}").status == 0
    partial = {name: a for name, a in tensors.items() if not name.endswith("bias_hh_l1")}
    with pytest.raises(InputError, match="bias_hh_l1 is missing"):
        parser_port.load(archives.write_parser_archive(path, partial, encoder={"type": "lstm"}))
    parser = parser_port.load(tmp_path / "out")
    np.testing.assert_allclose(parser.encode([TOKENS], [TAGS])[0], states, atol=1e-5)
    (parse,) = parser.parse([TOKENS], [TAGS])
    assert (parse.heads, parse.labels) == expected_tree(tensors, states)
