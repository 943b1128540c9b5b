"""A run is identified by its starting weights and model code, besides its settings and data."""

import logging
import shutil

import pytest

import nli_jax
from nli_jax import InputError
from nli_jax.models.code_digest import code_digest
from nli_jax.runtime.user_code import run_file
from parser_port import folder as parser_folder
from parser_port.io import weights
from tests import samples
from tests.processes import tokenised_config
from tests.training.test_resume import REGISTERED


def negate(path):
    arrays = weights.read_arrays(path)
    weights.write_arrays(path, {n: -a for n, a in arrays.items()}, weights.read_metadata(path))


@pytest.mark.parametrize("field", ["train.init_from", "encoder", "vectors", "syntax.parser"])
def test_a_source_may_move_or_go_but_not_change(field, trained, assets, tmp_path):
    name, source, change = {
        "train.init_from": ("majority", trained("majority"), "model/weights.safetensors"),
        "encoder": ("bert", assets / "bert", "model.safetensors"),
        "vectors": ("hypothesis_only", assets, "vectors.txt"),
        "syntax.parser": ("da_lf", assets / "parser", parser_folder.WEIGHTS),
    }[field]

    def run(place):
        named = place / "vectors.txt" if field == "vectors" else place
        config = samples.tiny_config(name, assets, **{field.replace(".", "__"): str(named)})
        return nli_jax.train_and_evaluate(config, tmp_path / "run")

    results = run(source)
    moved = shutil.copytree(source, tmp_path / "moved")
    assert run(moved) == results
    (moved / change).write_text("cat 1 2 3 4 5\n") if field == "vectors" else negate(moved / change)
    with pytest.raises(InputError, match=f"What {field} names.*has changed"):
        run(moved)
    shutil.rmtree(moved)
    assert run(moved) == results


CODE = """
import functools
import jax
from flax import nnx
from {helper} import scaled

WIDTH, EPOCHS, ACTIVATION = 3, 5, jax.nn.relu

class Base(nnx.Module):
    def pool(self, values):
        return values.sum()

class Mine(Base):
    def __call__(self, values):
        '''Says what it does.'''
        return ACTIVATION(scaled(self.pool(values))) * WIDTH  # A remark.

build = functools.partial(Mine, size=2)
"""


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("A remark.", "Another.\n", False),
        ("Says what", "Tells what", False),
        ("3, 5,", "3, 6,", False),
        ("3, 5,", "4, 5,", True),
        ("relu", "gelu", True),
        ("sum()", "max()", True),
        ("* WIDTH", "+ WIDTH", True),
        ("size=2", "size=1", True),
        ("2 * x", "3 * x", True),
    ],
)
def test_only_the_code_that_a_model_uses_counts(old, new, counts, tmp_path):
    def digest(name, edit):
        helper = f"helper_{tmp_path.name}_{name}"
        (tmp_path / f"{helper}.py").write_text(edit("def scaled(x):\n    return 2 * x\n"))
        (tmp_path / f"{name}.py").write_text(edit(CODE.format(helper=helper)))
        return code_digest(run_file(tmp_path / f"{name}.py")["build"])

    assert (digest("one", str) != digest("two", lambda text: text.replace(old, new))) == counts


def test_changed_code_neither_resumes_nor_replaces_a_record(assets, command, tmp_path, monkeypatch):
    # tensorboardX imports PyTorch if it can, which would cost each of the sweep's runs seconds.
    (tmp_path / "torch.py").write_text("raise ImportError")
    monkeypatch.syspath_prepend(tmp_path)
    config = tokenised_config(assets, tmp_path, "majority", model__name="gated")
    file = samples.write_config(tmp_path / "mine.py", config, REGISTERED)
    words = ["sweep", f"--configs={file}", f"--record={tmp_path / 'records'}"]
    assert command(*words, f"--runs={tmp_path / 'first'}").status == 0
    samples.write_config(file, config, REGISTERED.replace("0.5", "0.25"))
    assert "The code of the model gated" in command(*words, f"--runs={tmp_path / 'first'}").err
    assert command(*words, f"--runs={tmp_path / 'second'}", "--seeds=0").status == 0
    assert command("report", tmp_path / "records").out.count("| mine | model.code hash=") == 2


def test_compare_averages_only_seeds(trained, assets, command, tmp_path):
    def compare(other):
        sides = [f"--baseline={trained('majority')},{other}", f"--candidate={trained('majority')}"]
        return command("compare", f"--data={assets / 'test.jsonl'}", *sides)

    for name, changes in {"seed": {"seed": 1}, "rate": {"optimizer__learning_rate": 0.5}}.items():
        nli_jax.train_and_evaluate(
            samples.tiny_config("majority", assets, **changes), tmp_path / name
        )
    assert compare(tmp_path / "seed").status == 0
    assert "differ in optimizer.learning_rate" in compare(tmp_path / "rate").err
    assert "one run twice" in compare(shutil.copytree(trained("majority"), tmp_path / "copy")).err


def test_no_two_runs_share_a_file(trained):
    files = [path for name in ("da_lf", "da_sa") for path in trained(name).rglob("*")]
    assert {path.stat().st_nlink for path in files if path.is_file()} == {1}


@pytest.mark.parametrize(("name", "field"), [("da", "vectors"), ("bert", "encoder")])
def test_fine_tuning_refuses_a_source_that_it_would_not_read(name, field, trained, assets):
    changes = {"train__init_from": str(trained(name)), field: str(assets / "other")}
    with pytest.raises(InputError, match=f"{field} is .* brings its own"):
        samples.task(samples.tiny_config(name, assets, **changes))


def test_fine_tuning_names_the_class_that_it_drops(trained, assets, tmp_path, caplog):
    from flax import nnx

    rows = [
        row | {"label": row["label"].replace("neutral", "contradiction")}
        for row in samples.rows(8, 0)
    ]
    data = str(samples.write_rows(tmp_path / "data", rows))
    files = dict.fromkeys(("data__train", "data__dev", "data__test"), data)
    config = samples.tiny_config("da", assets, train__init_from=str(trained("da")), **files)
    with caplog.at_level(logging.INFO, "nli_jax"):
        samples.task(config).initial_model(nnx.Rngs(0))
    assert "Dropped: the class neutral." in caplog.text


def test_a_run_resumes_when_told_how_to_read_the_same_pairs(trained, assets, tmp_path):
    workdir = shutil.copytree(trained("majority"), tmp_path / "run")
    config = samples.tiny_config("majority", assets, data__columns="label=label")
    assert nli_jax.train_and_evaluate(config, workdir)["test"]["count"] == 37
    config.data.columns = "premise=hypothesis,hypothesis=premise"
    with pytest.raises(InputError, match="data has changed"):
        nli_jax.train_and_evaluate(config, workdir)


@pytest.mark.parametrize(
    ("count", "spelling", "ways", "merged"),
    [(8, "entailment", 0, False), (8, "entails", 0, True), (200, "entailment", 0, None)]
    + [(200, "entailment", ways, ways == 2) for ways in (2, 3)],
)
def test_a_split_without_a_contradiction(count, spelling, ways, merged, assets, tmp_path):
    train = [*samples.rows(8, 0), samples.rows(1, 1)[0] | {"label": "contradiction"}]
    test = [
        r | {"label": r["label"].replace("entailment", spelling)} for r in samples.rows(count, 2)
    ]
    config = samples.tiny_config("majority", assets, data__ways=ways)
    config.data.train = str(samples.write_rows(tmp_path / "train", train))
    config.data.test = str(samples.write_rows(tmp_path / "test", test))
    if merged is None:
        with pytest.raises(InputError, match=r"data\.ways=2 or 3"):
            samples.task(config)
    else:
        assert ("merged" in nli_jax.train_and_evaluate(config, tmp_path / "run")["test"]) == merged
