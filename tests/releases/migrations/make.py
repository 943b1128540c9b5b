"""Makes what a release wrote that needs a migration, for `test_migrations`.

In a checkout of that release, with a tiny Transformers classifier for b1329d1:

PYTHONPATH=. python make.py a9703d9.tar.xz
PYTHONPATH=. python make.py b1329d1.tar.xz CLASSIFIER
"""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from nli_jax.cli import main
from tests import samples

output, *classifier = (Path(word).resolve() for word in sys.argv[1:])
os.environ["NLI_JAX_CACHE"] = tempfile.mkdtemp()
os.chdir(tempfile.mkdtemp())
if classifier:
    shutil.copytree(classifier[0], "source")
    main(["convert", "--source=source", "--output=converted"])
else:  # Two seeds that shared a step, with a dev split drawn by row.
    samples.write_rows(Path("train.jsonl"), samples.rows(40, 0))
    words = ["--config=hypothesis_only", "--config.vectors=random", "--config.model.hidden_size=3"]
    words += ["--config.data.train=train.jsonl", "--config.train.batch_size=9"]
    words += ["--config.train.epochs=2", "--config.train.log_every=1"]
    main([*words, "--config.train.max_steps=4", "--seed_in", "0", "0", "--seed_in", "1", "1"])
    main([*words, "--seed_in", "0", "whole/0", "--seed_in", "1", "whole/1"])
    for seed in "01":
        shutil.copy(f"whole/{seed}/metrics.jsonl", f"{seed}.jsonl")
        shutil.rmtree(Path(seed, "tensorboard"))  # These two name the machine and a path on it.
        Path(seed, "checkpoints/4/state/commit_success.txt").write_text("")
    shutil.rmtree("whole")
with tarfile.open(output, "w:xz") as archive:
    archive.add(".")
