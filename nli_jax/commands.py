"""What each command does. Imports are local, so that a command loads only what it uses."""

import json
from argparse import Namespace
from pathlib import Path


def train(arguments: Namespace) -> None:
    from nli_jax.config import get_config, override

    config = get_config(arguments.config)
    for field, text in arguments.overrides.items():
        override(config, field, text)

    from nli_jax.training.run import train_and_evaluate
    from nli_jax.training.workdir import default_workdir

    workdir = arguments.workdir or default_workdir(Path(arguments.config).stem, config)
    results = train_and_evaluate(config, workdir)
    print(json.dumps({**results, "workdir": str(workdir)}))
