"""Makes a release's archive for `test_releases`. In a checkout of that release:

PYTHONPATH=. python make_workdirs.py OUTPUT.tar.xz
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import nli_jax
from nli_jax.config import config_names
from nli_jax.training.workdir.folder import default_workdir
from parser_port import folder
from tests import samples

output = Path(sys.argv[1]).resolve()
os.environ["NLI_JAX_CACHE"] = tempfile.mkdtemp()
os.chdir(tempfile.mkdtemp())
assets = Path("assets")
assets.mkdir()
for seed, (split, count) in enumerate({"train": 30, "dev": 11, "test": 5}.items()):
    samples.write_rows(assets / f"{split}.jsonl", samples.rows(count, seed))
vectors = samples.random_tensors(dict.fromkeys(samples.WORDS, 5))
lines = [" ".join([word, *map(str, vector)]) + "\n" for word, vector in vectors.items()]
(assets / "vectors.txt").write_text("".join(lines))
folder.save(samples.random_parser(seed=0), assets / "parser")
# Three layers, of which two are stacked in training; and no dropout, whose masks may change.
sizes = {"num_hidden_layers": 3, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
samples.TINY_BERT.update(sizes)
samples.write_bert(assets / "bert")

for name in ("da_sa", "esim_lf", "esim_sa", "deiste", "bert_sa"):
    config = samples.tiny_config(name, assets, train__epochs=2, train__log_every=1)
    config.optimizer.learning_rate = 0.01
    if name == "bert_sa":
        config.model.pooled_dropout = 0.0
    config.train.max_steps = 4
    nli_jax.train_and_evaluate(config, name)
    config.train.max_steps = 0
    whole = shutil.copytree(name, Path(tempfile.mkdtemp()) / name)
    nli_jax.train_and_evaluate(config, whole)
    shutil.copy(whole / "metrics.jsonl", f"{name}.jsonl")
    shutil.rmtree(Path(name, "tensorboard"))  # These two name the machine and a path on it.
    Path(name, "checkpoints/4/state/commit_success.txt").write_text("")
names = {name: default_workdir(name, nli_jax.get_config(name)).name for name in config_names()}
Path("default_workdirs.json").write_text(json.dumps(names))
with tarfile.open(output, "w:xz") as archive:
    archive.add(".")
