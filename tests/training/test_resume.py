"""In every way to train, a run that is stopped and resumed ends with the same bits."""

import os
import random
import shutil
import signal
import time
from typing import NamedTuple

import pytest

from tests import samples
from tests.outcomes import outcome
from tests.processes import Process
from tests.stepping import before_each_dispatch

KILLS = int(os.environ.get("NLI_JAX_TEST_KILLS", "0"))
MODES = ("alone", "together", "steps_per_call", "devices", "multi_task", "parser", "registered")
REGISTERED = """
import jax.numpy as jnp
from flax import nnx
import nli_jax

class Gated(nnx.Module):
    def __init__(self, *, words, vector_size, classes, fusion, rngs):
        self.embedding = nli_jax.WordEmbedding(words, vector_size, True, 0, rngs)
        self.gate = nnx.Param(jnp.array(0.5))
        self.output = nnx.Linear(vector_size, classes, rngs=rngs)

    def __call__(self, inputs, syntax, rngs=None):
        summed = nli_jax.masked_sum(self.embedding(inputs)[1], inputs.hypothesis.mask)
        return self.output(nli_jax.dropout(summed, 0.3, rngs) * self.gate[...])

nli_jax.register_model("gated", Gated)
"""


class Scenario(NamedTuple):
    config: object
    seeds: tuple = ()
    devices: int = 1
    code: str = ""

    def workdirs(self, folder):
        return [folder / f"seed{seed}" for seed in self.seeds or [0]]

    def words(self, folder):
        places = zip(self.seeds, self.workdirs(folder), strict=False)
        return [word for seed, path in places for word in ("--seed_in", str(seed), str(path))]

    def start(self, folder, **environment):
        folder.mkdir(exist_ok=True)
        options = {"devices": self.devices, "code": self.code} | environment
        return Process(self.config, self.workdirs(folder)[0], *self.words(folder), **options)

    def run_here(self, folder, command):
        folder.mkdir(exist_ok=True)
        file = samples.write_config(folder / "config.py", self.config, self.code)
        return command(
            f"--config={file}", f"--workdir={self.workdirs(folder)[0]}", *self.words(folder)
        )

    def outcomes(self, folder):
        return list(map(outcome, self.workdirs(folder)))


def write_pairs(folder, first_seed=0):
    """Writes tokenised splits, so that a run starts fast. The training pairs have two lengths."""
    files = {}
    for seed, (split, count) in enumerate({"train": 30, "dev": 5, "test": 7}.items(), first_seed):
        rows = samples.rows(count, seed)
        for row in rows[::3] if split == "train" else ():
            row["premise"] += " . The big hen sees no fox"
        for row in rows:
            row |= {f"{side}_tokens": row[side].split() for side in ("premise", "hypothesis")}
        files[f"data__{split}"] = str(samples.write_rows(folder / f"{split}.jsonl", rows))
    return files


def write_treebank(path):
    columns = [("DET", "DT", 2, "det"), ("NOUN", "NN", 3, "nsubj"), ("VERB", "VBZ", 0, "root")]
    lines = []
    for animal in samples.ANIMALS:
        for words in ((d, animal, verb) for d in ("The", "A") for verb in samples.VERBS):
            for n, (word, (upos, xpos, head, label)) in enumerate(zip(words, columns, strict=True)):
                lines.append(f"{n + 1}\t{word}\t_\t{upos}\t{xpos}\t_\t{head}\t{label}\t_\t_\n")
            lines.append("\n")
    path.write_text("".join(lines))
    return str(path)


def make_scenario(mode, assets, folder):
    """Dropout, a schedule, averaging, a falling rate and an early stop all bear on the outcome."""
    files, none = write_pairs(folder), {"data__dev": "", "data__test": ""}
    if mode == "parser":
        treebank = write_treebank(folder / "own.conllu")
        config = samples.tiny_config("parser", assets, data__train=treebank, **none)
        config.model.parser.layers = config.model.tagger.layers = 1
    elif mode == "multi_task":
        (other := folder / "other").mkdir()
        write_pairs(other, first_seed=3)
        tasks = {"data__name": f"one={folder},two={other}", "data__train": ""}
        config = samples.tiny_config("mtdnn_multitask", assets, **tasks, **none)
        config.data.max_pieces = 16  # One shape, since each takes long to compile.
    elif mode == "registered":
        config = samples.tiny_config("majority", assets, **files, model__name="gated")
    else:
        config = samples.tiny_config("da_sa" if mode == "alone" else "da", assets, **files)
    config.train.update(epochs=12, patience=2, eval_every=7, average_decay=0.5)
    config.train.update(log_every=3, checkpoint_every=5, steps_per_call=1)
    config.optimizer.update(learning_rate=0.01, schedule="linear", warmup=0.1, plateau_factor=0.9)
    config.train.max_steps = 14 if mode in ("multi_task", "parser") else 0  # Evaluation is slow.
    if mode == "steps_per_call":
        config.train.steps_per_call = 3
    seeds = (0, 1, 2) if mode == "together" else ()
    code = REGISTERED if mode == "registered" else ""
    return Scenario(config, seeds, 2 if mode == "devices" else 1, code)


@pytest.mark.parametrize("mode", MODES)
def test_a_stopped_run_resumes_to_the_same_bits(mode, assets, tmp_path, command, monkeypatch):
    scenario, whole, parts = (
        make_scenario(mode, assets, tmp_path),
        tmp_path / "whole",
        tmp_path / "parts",
    )
    if scenario.devices > 1:  # A process's devices are fixed as it starts.
        scenario.start(whole).finish()
        assert scenario.start(parts, KILL_AT="checkpoints/14$:1").wait() == -signal.SIGKILL
        messages = scenario.start(parts).finish().read("err")
    else:
        assert scenario.run_here(whole, command).status == 0
        with monkeypatch.context() as patch:
            before_each_dispatch(
                patch, lambda step: step == 10 and signal.raise_signal(signal.SIGTERM)
            )
            assert scenario.run_here(parts, command).status == 128 + signal.SIGTERM
        # As if it was killed before the last seed's newest checkpoint was written.
        checkpoints = list(scenario.workdirs(parts)[-1].glob("checkpoints/*"))
        shutil.rmtree(max(checkpoints, key=lambda path: int(path.name)))
        messages = scenario.run_here(parts, command).err
    assert messages.count("Resuming from step") == len(scenario.workdirs(parts))
    assert scenario.outcomes(parts) == scenario.outcomes(whole)


def test_the_last_seed_of_a_shared_step_resumes_to_the_same_bits(assets, tmp_path, command):
    scenario = make_scenario("together", assets, tmp_path)
    scenario.config.train.update(keep_checkpoints=0, patience=0, epochs=4)
    scenario.run_here(tmp_path / "whole", command)
    parts = shutil.copytree(tmp_path / "whole", tmp_path / "parts")
    for checkpoint in parts.glob("seed1/checkpoints/*"):
        if int(checkpoint.name) > 5:
            shutil.rmtree(checkpoint)
    scenario.run_here(parts, command)
    assert scenario.outcomes(parts) == scenario.outcomes(tmp_path / "whole")


@pytest.mark.skipif(not KILLS, reason="NLI_JAX_TEST_KILLS=N kills runs N times, at random moments")
@pytest.mark.parametrize("mode", MODES)
def test_kills_at_random_moments(mode, assets, tmp_path):
    """Each mode has its share of the kills. After a run that ends, another begins."""
    scenario, chance = make_scenario(mode, assets, tmp_path), random.Random(mode)
    kills_left, runs = len(range(MODES.index(mode), KILLS, len(MODES))), 0
    for whole in (tmp_path / "cold", tmp_path / "whole"):  # The second has compiled already.
        process = scenario.start(whole)
        process.wait_for((scenario.workdirs(whole)[0] / "config.json").exists)
        began = time.monotonic()
        process.finish()
    seconds = time.monotonic() - began
    while kills_left:
        folder, status = tmp_path / f"run{(runs := runs + 1)}", None
        while status != 0:
            process = scenario.start(folder)
            if kills_left:
                process.wait_for(lambda child=process: has_started(child))
                time.sleep(chance.uniform(0, seconds))
                process.child.kill()
            status = process.wait()
            assert status in (0, -signal.SIGKILL), process.read("err")
            kills_left -= status != 0
        assert scenario.outcomes(folder) == scenario.outcomes(whole)


def has_started(process):
    messages = process.read("err")
    return "Resuming" in messages or "Training on" in messages or process.child.poll() is not None
