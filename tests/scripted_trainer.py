"""Stands in for the command in the sweep's tests. It writes a run's files at once, without JAX.

Dev accuracy is the learning rate, and test accuracy falls as that rises. Seed 13 fails. Seed 15
sends its parent SIGINT the first time. Seeds 20 and 21 each wait for the other to start.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

from nli_jax.config import get_config, override

options = dict(word.removeprefix("--").split("=", 1) for word in sys.argv[1:] if "=" in word)
workdir = Path(options.pop("workdir", None) or options["model"])
with (workdir.parent / "calls").open("a") as calls:
    calls.write(" ".join(sys.argv[1:]) + "\n")
if sys.argv[1] == "evaluate":
    if options["data"] == "absent":
        sys.exit("no such data")
    Path(options["output"]).parent.mkdir(exist_ok=True)
    Path(options["output"]).write_text(
        json.dumps({"accuracy": 0.25, "count": 4, "predictions": ""})
    )
    sys.exit()

config = get_config(options.pop("config"))
for field, text in options.items():
    override(config, field.removeprefix("config."), text)


def train(workdir):
    (workdir / "config.json").write_text(json.dumps(config.to_dict()))
    if config.seed == 13:
        return "unlucky"
    if config.seed == 15 and not (workdir / "stopped").exists():
        signal.signal(signal.SIGTERM, lambda *_: ((workdir / "stopped").touch(), sys.exit(143)))
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(20)
    if config.seed in (20, 21):
        deadline = time.monotonic() + 20
        while len(list(workdir.parent.glob("*/config.json"))) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.05)
    rate = config.optimizer.learning_rate
    (workdir / "metrics.jsonl").write_text("")
    (workdir / "model").mkdir(exist_ok=True)
    (workdir / "model/weights.safetensors").write_text(str(rate))
    results = {"dev": {"accuracy": rate}, "test": {"accuracy": 1 - rate}, "devices": "1 x abacus"}
    (workdir / "results.json").write_text(json.dumps(results))


places = [sys.argv[n + 1 : n + 3] for n, word in enumerate(sys.argv) if word == "--seed_in"]
failure = None
for seed, place in places or [(config.seed, workdir)]:
    config.seed = int(seed)
    failure = train(Path(place)) or failure
sys.exit(failure)
