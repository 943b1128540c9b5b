import gzip

import conllu
import jax
import numpy as np
import pytest
from flax import nnx
from jax.test_util import check_grads

import nli_jax
import parser_port
from parser_port import InputError, treebank
from parser_port.folder import BUNDLED
from parser_port.nn.dropout import dropout
from parser_port.nn.lstm import BiLstm
from parser_port.tokenizer import tokenize
from tests import samples

CONLLU = """\
# text = I can't _
1	I	I	X	X	_	0	root	0:root	_
2-3	can't	_	_	_	_	_	_	_	_
2	ca	can	X	X	_	1	dep	_	_
3	n't	not	X	X	_	1	dep	_	_
3.1	go	go	X	X	_	_	_	1:dep	_
4	_	_	X	X	_	1	dep	_	_
5	#tag	_	X	X	_	1	dep	_	_
"""


@pytest.fixture(scope="module")
def bundled():
    return parser_port.load()


def test_the_bundled_parser_fits_its_limits(bundled):
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) <= 20_000_000
    assert 400 <= bundled.width <= 512


def test_the_bundled_parser_handles_words_outside_its_treebank(bundled):
    (parse,) = bundled.parse(["The enzyme catalyzes the reaction."])
    assert parse.tags == ["DT", "NN", "VBZ", "DT", "NN", "."]
    assert parse.heads == [2, 3, 0, 5, 3, 3]
    assert parse.labels == ["det", "nsubj", "root", "det", "obj", "punct"]


@samples.needs_shared
def test_the_bundled_parser_meets_its_targets_on_ewt(bundled):
    trees = treebank.read_treebank(samples.SHARED / "ud_english_ewt/en_ewt-ud-test.conllu.gz")
    scores = treebank.score(bundled, trees)
    assert (len(trees), scores["count"]) == (2077, 25094)
    assert scores["xpos"] >= 0.94
    assert scores["uas"] >= 0.86
    assert scores["las"] >= 0.83


def test_states_do_not_depend_on_the_batch(assets):
    parser = parser_port.load(assets / "parser")
    sentences = ["The cat sees a dog.", "", ["one"], "a big " * 6, "  \n"]
    together = parser.encode(sentences)
    assert [states.shape for states in together] == [(n, 6) for n in (6, 0, 1, 12, 0)]
    for sentence, states in zip(sentences, together, strict=True):
        np.testing.assert_allclose(parser.encode([sentence])[0], states, atol=1e-6)
    assert [parse.heads for parse in parser.parse(["", "one"])] == [[], [0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("one string",), "list of sentences"),
        (([3],), "neither a string"),
        (([["a", "b"]], [["DT"]]), "2 tokens"),
        ((["a", "b"], [["DT"]]), "2 sentences"),
        (([["a"] * 1025],), "at most 1,024"),
    ],
)
def test_bad_arguments_are_named(arguments, message, assets):
    with pytest.raises(InputError, match=message):
        parser_port.load(assets / "parser").parse(*arguments)


def test_encoder_gradients_equal_finite_differences():
    encoder = samples.randomised(lambda: BiLstm(3, 2, 1, dropout_rate=0.3, rngs=nnx.Rngs(0)), 0)
    graph, state = nnx.split(encoder)
    inputs = np.random.default_rng(0).normal(size=(4, 5, 3)).astype(np.float32)
    mask = np.arange(5) < np.array([[5], [3], [1], [0]])

    @jax.jit
    def encode(state, inputs):
        return nnx.merge(graph, state)(inputs, mask, nnx.Rngs(dropout=1))

    check_grads(encode, (state, inputs), order=1, modes=["rev"], eps=1e-3, atol=2e-3, rtol=2e-3)


def test_dropout_keeps_the_mean_and_can_share_its_mask():
    ones = np.ones((301, 3, 101), np.float32)
    dropped = np.asarray(dropout(ones, 0.3, nnx.Rngs(dropout=0), shared_axis=1))
    assert (dropped == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.015)
    assert (dropped[:, 0] == dropped[:, 2]).all()


def test_parse_turns_text_into_conllu(tmp_path, command):
    (tmp_path / "in.txt").write_text(
        "# Dogs don't bark.\r\n\r\nZoe\u0308\twas here\n", encoding="utf-8-sig"
    )
    first, second = conllu.parse(command("parse", f"--input={tmp_path / 'in.txt'}").out)
    assert [word["form"] for word in first] == ["#", "Dogs", "do", "n't", "bark", "."]
    assert first[2]["misc"] == {"SpaceAfter": "No"}
    assert second.metadata == {"sent_id": "3", "text": "Zoë was here"}
    assert (second[1]["upos"], second[1]["xpos"]) == ("AUX", "VBD")


def test_parse_keeps_the_tokens_of_conllu_and_predicts_the_rest(tmp_path, command):
    (tmp_path / "in.gz").write_bytes(gzip.compress(CONLLU.encode()))
    (sentence,) = conllu.parse(command("parse", f"--input={tmp_path / 'in.gz'}").out)
    assert [word["form"] for word in sentence] == ["I", "can't", "ca", "n't", "_", "#tag"]
    assert (sentence[0]["xpos"], sentence[0]["deps"], sentence[2]["lemma"]) == ("PRP", None, "can")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\tcan\t", "\t", "line 4.*has 9"),
        ("4\t_\t_", "7\t_\t_", "count up"),
        ("\t0\troot", "\t9\troot", "word 1 has no valid head"),
        ("\t0\troot", "\tx\troot", "line 1"),
        pytest.param("\t0\troot", f"\t{'9' * 5000}\troot", "too many digits", id="long number"),
        ("2-3\t", "_\t", "line 3.*no id"),
        ("\tca\t", "\tc  a\t", "line 4.*two spaces"),
        ("# text = I can't _", "# global.columns = ID FORM", "line 1.*standard columns"),
        (CONLLU, "", "no sentences"),
    ],
)
def test_a_broken_treebank_is_named_by_line(old, new, message, tmp_path):
    (tmp_path / "bad.conllu").write_text(CONLLU.replace(old, new))
    with pytest.raises(InputError, match=message):
        treebank.read_treebank(tmp_path / "bad.conllu")


def test_a_parser_trains_on_a_treebank_without_fine_tags(assets, tmp_path):
    blocks = []
    for row in samples.rows(32, seed=0):
        determiner, noun, verb = row["hypothesis"].split()
        words = [
            (determiner, "DET", 2, "det"),
            (noun, "NOUN", 3, "nsubj"),
            (verb, "VERB", 0, "root"),
        ]
        lines = [
            f"{i}\t{w}\t_\t{t}\t_\t_\t{h}\t{r}\t_\t_\n" for i, (w, t, h, r) in enumerate(words, 1)
        ]
        blocks.append("".join(lines))
    path = tmp_path / "treebank.conllu"
    path.write_text("\n".join(blocks))
    config = samples.tiny_config("parser", assets, data__train=str(path), data__dev=str(path))
    config.data.test = ""
    config.model.parser.layers = config.model.tagger.layers = 1
    config.train.epochs, config.optimizer.learning_rate = 20, 0.03
    results = nli_jax.train_and_evaluate(config, tmp_path / "run")
    assert results["dev"]["las"] == results["dev"]["upos"] == 1
    (parse,) = parser_port.load(tmp_path / "run").parse(["A hen likes"])
    assert (parse.tags, parse.heads) == (["DET", "NOUN", "VERB"], [2, 3, 0])
    with pytest.raises(InputError, match="holds a parser"):
        nli_jax.load(tmp_path / "run")


def test_parse_keeps_comments_and_misc_as_written(assets, tmp_path, command):
    lines = [
        "# a remark",
        "# note = 1",
        "# note = 2",
        "1\tHens\then\t_\t_\tB=1|A\t0\troot\t_\tG=a=b|G",
    ]
    lines += ["#between", "2\trun\t_\t_\t_\t_\t1\tdep\t_\t_"]
    (tmp_path / "in").write_text("# newdoc\n\n" + "\n".join(lines))
    words = ["parse", f"--parser={assets / 'parser'}", f"--input={tmp_path / 'in'}"]

    def kept(line):
        return [cell for n, cell in enumerate(line.split("\t")) if n in (0, 1, 2, 5, 9)]

    assert list(map(kept, command(*words).out.splitlines())) == list(
        map(kept, ["# newdoc", *lines, ""])
    )
    (tmp_path / "in").write_text(lines[3].replace("\t", "  "))
    assert "tabs" in command(*words).err


@pytest.mark.parametrize("device_profile", ["cpu", "accelerator"])
def test_sentences_that_share_a_row_are_parsed_as_they_are_alone(
    bundled, device_profile, monkeypatch
):
    words = tokenize("the old dog that we saw in a park barked at two cats and ran home.")
    random = np.random.default_rng(0)
    sentences = [list(random.choice(words, n)) for n in [0, 1, 31, 32, 63, 64, *range(2, 14)]]
    alone = [bundled.parse([sentence])[0] for sentence in sentences]
    monkeypatch.setenv("NLI_JAX_TUNING", device_profile)
    assert bundled.parse(sentences) == alone
