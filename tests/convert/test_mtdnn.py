import numpy as np
import pytest
from flax import nnx

import nli_jax
from nli_jax import InputError
from nli_jax.data.batching import MixedOrder
from nli_jax.data.sets import glue
from parser_port.io import weights
from tests import samples
from tests.convert.test_allennlp import convert
from tests.samples import linear_shapes

TEXTS = [("The cat sees a dog", "No hen")]
HEADS = samples.random_tensors(
    {
        **linear_shapes("scoring_list.0.query_wsum.att.linear", 1, 8),
        **linear_shapes("scoring_list.0.attn.score_func.linear", 8, 8),
        **{f"scoring_list.0.rnn.weight_{part}": (24, 8) for part in ("ih", "hh")},
        **{f"scoring_list.0.rnn.bias_{part}": (24,) for part in ("ih", "hh")},
        **linear_shapes("scoring_list.0.classifier.proj", 3, 32),
        "scoring_list.0.alpha": (1, 1),
        **linear_shapes("scoring_list.1", 2, 8),
        **linear_shapes("scoring_list.2", 1, 8),
    }
)


@pytest.fixture
def save(torch, tmp_path):
    def save(heads, **config):
        tensors = {
            f"bert.{n}".replace("Norm.weight", "Norm.gamma"): a
            for n, a in samples.bert_tensors().items()
        }
        state = {name: torch.from_numpy(array) for name, array in (tensors | heads).items()}
        torch.save({"state": state, "config": samples.TINY_BERT | config}, tmp_path / "mt.pt")
        return tmp_path / "mt.pt"

    return save


def san_probabilities(torch, hypothesis, premise):
    tensors = {n.removeprefix("scoring_list.0."): torch.from_numpy(a) for n, a in HEADS.items()}

    def linear(name, x):
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    gru = torch.nn.GRUCell(8, 8).requires_grad_(False)
    gru.load_state_dict(
        {n.removeprefix("rnn."): t for n, t in tensors.items() if n.startswith("rnn.")}
    )
    state, total = linear("query_wsum.att.linear", hypothesis)[:, 0].softmax(0) @ hypothesis, 0
    for _ in range(5):
        x = (premise @ linear("attn.score_func.linear", state)).softmax(0) @ premise
        total += linear(
            "classifier.proj", torch.cat([x, state, (x - state).abs(), x * state])
        ).softmax(0)
        state = gru(x, state)
    return total / 5


def test_converted_heads_match_pytorch(save, torch, command, assets, tmp_path):
    path = save(HEADS, train_datasets=["mnli", "scitail", "stsb"])
    mnli = convert(command, path, tmp_path / "out", f"--tokenizer={assets / 'bert'}")
    scitail = nli_jax.load(tmp_path / "out", task="scitail")
    tokens = ["[CLS]", "no", "hen", "[SEP]", "the", "cat", "sees", "a", "dog", "[SEP]"]
    ids = torch.tensor([[samples.PIECES.index(token) for token in tokens]])
    reference = samples.torch_bert(torch)(ids, token_type_ids=torch.tensor([[0] * 4 + [1] * 6]))
    expected = san_probabilities(torch, *reference.last_hidden_state[0].split([4, 6])).log()
    np.testing.assert_allclose(samples.logits(mnli, TEXTS)[0], expected, atol=1e-4)
    expected = (
        HEADS["scoring_list.1.weight"] @ reference.pooler_output[0].numpy()
        + HEADS["scoring_list.1.bias"]
    )
    np.testing.assert_allclose(samples.logits(scitail, TEXTS)[0], expected, atol=1e-4)
    assert mnli.labels == ["contradiction", "neutral", "entailment"]
    assert scitail.labels == ["neutral", "entailment"]
    with pytest.raises(InputError, match="for mnli, scitail; not for 'stsb'"):
        nli_jax.load(tmp_path / "out", task="stsb")


def test_heads_of_unknown_tasks_need_labels(save, command, assets, tmp_path):
    words = [save(HEADS), tmp_path / "out", f"--tokenizer={assets / 'bert'}"]
    assert (
        "--labels"
        in command("convert", f"--source={words[0]}", f"--output={words[1]}", words[2]).err
    )
    assert convert(command, *words, "--labels=no,yes").labels == ["no", "yes"]


def test_a_converted_encoder_starts_mtdnn(save, command, assets, tmp_path):
    words = [
        f"--source={save({})}",
        f"--output={tmp_path / 'out'}",
        f"--tokenizer={assets / 'bert'}",
    ]
    assert "no heads" in command("convert", *words).out
    with pytest.raises(InputError, match="Fine-tune it first"):
        nli_jax.load(tmp_path / "out")
    task = samples.task(samples.tiny_config("mtdnn", assets, encoder=str(tmp_path / "out")))
    arrays = weights.to_arrays(task.initial_model(nnx.Rngs(0)))
    assert np.array_equal(arrays["pooler.kernel"].T, samples.bert_tensors()["pooler.dense.weight"])
    assert not task.pipeline.featurizer.hypothesis_first


def test_a_truncated_checkpoint_is_refused(save, command, tmp_path):
    path = save({})
    path.write_bytes(path.read_bytes()[:-99])
    assert "damaged" in command("convert", f"--source={path}", f"--output={tmp_path / 'out'}").err


def test_mtdnn_never_starts_from_plain_bert(assets, trained, tmp_path):
    for encoder in (assets / "bert", trained("bert")):
        with pytest.raises(InputError, match="needs an MT-DNN encoder"):
            nli_jax.train_and_evaluate(
                samples.tiny_config("mtdnn", assets, encoder=str(encoder)), tmp_path
            )


def test_tasks_get_batches_in_proportion_to_their_size():
    order = MixedOrder([np.zeros((count, 1), int) for count in (40, 7)], 4, seed=0)
    epochs = [[order[step] for step in range(start, start + 12)] for start in (0, 12)]
    for epoch in epochs:
        assert sorted(np.concatenate(epoch)) == list(range(47))
        assert all(len(set(batch < 40)) == 1 for batch in epoch), "a batch has one task"
    assert [batch[0] < 40 for batch in epochs[0]] != [batch[0] < 40 for batch in epochs[1]]


GLUE_ROWS = {
    "cola": "src\t{label}\t*\t{first}",
    "sst2": "{first}\t{label}",
    "mrpc": "{label}\t1\t2\t{first}\t{second}",
    "stsb": "0\tgenre\tfile\t2012\t1\tnone\tnone\t{first}\t{second}\t{label}",
    "qqp": "0\t1\t2\t{first}\t{second}\t{label}",
    "mnli": "0\t1\t1n\tgenre\t( a )\t( b )\t(S a)\t(S b)\t{first}\t{second}\tx\t{label}",
    "snli": "0\tc\tp\t( a )\t( b )\t(S a)\t(S b)\t{first}\t{second}\tx\tx\tx\tx\tx\t{label}",
    **dict.fromkeys(("qnli", "rte", "wnli"), "0\t{first}\t{second}\t{label}"),
}


def write_glue(root, name, rows):
    folder = root / "glue_data" / glue.LAYOUTS[name].folder
    folder.mkdir(parents=True)
    lines = [GLUE_ROWS[name].format(first=a, second=b, label=label) + "\n" for a, b, label in rows]
    for split in ("train", "dev_matched" if name == "mnli" else "dev"):
        (folder / f"{split}.tsv").write_text("header\n" * (name != "cola") + "".join(lines))
    return folder


@pytest.mark.parametrize("name", GLUE_ROWS)
def test_glue_layouts(name, tmp_path):
    splits, _ = glue.read_task(name, write_glue(tmp_path, name, [('"An open quote', "NA", "1")]))
    second = "" if name in ("cola", "sst2") else "NA"
    for (pair,) in splits.values():
        assert (pair.premise.text, pair.hypothesis.text, pair.label) == (
            '"An open quote',
            second,
            "1",
        )


def test_pair_single_sentence_and_regression_tasks_learn_together(assets, tmp_path, monkeypatch):
    rows = [(r["premise"], r["hypothesis"], r["label"] == "neutral") for r in samples.rows(32, 0)]
    write_glue(tmp_path, "sst2", [(h, "", int(negated)) for _, h, negated in rows])
    write_glue(tmp_path, "stsb", [(p, h, 0.5 - negated) for p, h, negated in rows])
    monkeypatch.setenv("NLI_JAX_DATA", str(tmp_path))
    files = dict.fromkeys(("data__train", "data__dev", "data__test"), "")
    config = samples.tiny_config(
        "mtdnn_multitask", assets, **files, data__name=f"sst2,stsb,nli={assets}"
    )
    # Layer norms as BERT starts them; random ones leave too little signal to learn from quickly.
    tensors = {
        n: np.ones_like(a) if "Norm.weight" in n else a / 4
        for n, a in samples.bert_tensors().items()
    }
    config.encoder = str(samples.write_bert(tmp_path / "bert"))
    weights.write_arrays(tmp_path / "bert" / "model.safetensors", tensors)
    config.train.epochs, config.train.eval_every, config.optimizer.learning_rate = 30, 999, 0.01
    results = nli_jax.train_and_evaluate(config, tmp_path / "run")
    assert results["tasks"]["sst2"]["dev"]["accuracy"] > 0.9
    assert results["tasks"]["stsb"]["dev"]["pearson"] > 0.9
    assert results["tasks"]["stsb"]["dev"]["loss"] < 0.05
    assert results["test"] == results["tasks"]["nli"]["test"]
    assert results["test"]["accuracy"] > 0.9
    assert (
        nli_jax.load(tmp_path / "run").predict([("The cat sees a dog", "No cat sees")])[0].label
        == "neutral"
    )
