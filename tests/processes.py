"""Starts child processes: scripts, and training runs that are alone or joined on loopback."""

import itertools
import json
import os
import socket
import subprocess
import sys
import time

from tests import samples

_numbers = itertools.count()


def run_python(code, *arguments):
    """Runs a script in a new interpreter, and returns what it printed."""
    words = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, cwd=samples.ROOT, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def tokenised_config(assets, folder, name="da_sa", **changes):
    """Returns a tiny config whose rows come tokenized, so that no process imports a tokenizer."""
    config = samples.tiny_config(name, assets, **changes)
    for seed, (split, count) in enumerate({"train": 30, "dev": 3, "test": 37}.items()):
        rows = [
            {f"{side}_tokens": row[side].split() for side in ("premise", "hypothesis")} | row
            for row in samples.rows(count, seed)
        ]
        config.data[split] = str(samples.write_rows(folder / f"{split}.jsonl", rows))
    return config


class Process:
    """A training command in a child process, run through `tests.as_process`."""

    def __init__(self, config, workdir, *words, devices=1, cache="cache", code="", **environment):
        self.workdir, stem = workdir, workdir.parent / f"process{next(_numbers)}"
        self._files = {name: stem.with_suffix(f".{name}") for name in ("py", "out", "err", "seen")}
        samples.write_config(self._files["py"], config, code)
        environment = {
            "JAX_PLATFORMS": "cpu",
            "JAX_NUM_CPU_DEVICES": devices,
            "NLI_JAX_CACHE": workdir.parent / cache,
            "SEEN": self._files["seen"],
            **environment,
        }
        words = [f"--config={self._files['py']}", f"--workdir={workdir}", *words]
        with self._files["out"].open("w") as out, self._files["err"].open("w") as err:
            self.child = subprocess.Popen(
                [sys.executable, "-m", "tests.as_process", *words],
                env=os.environ | {name: str(value) for name, value in environment.items()},
                cwd=samples.ROOT,
                stdout=out,
                stderr=err,
            )

    def read(self, name):
        return self._files[name].read_text()

    def seen(self):
        return json.loads(self.read("seen"))

    def wait(self, seconds=300):
        try:
            return self.child.wait(seconds)
        finally:
            self.child.kill()

    def finish(self):
        assert self.wait() == 0, self.read("err")
        return self

    def wait_for(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            if self.child.poll() is not None or time.monotonic() > deadline:
                self.child.kill()
                raise AssertionError(self.read("err"))
            time.sleep(0.01)


def two_hosts(config, workdir, **environment):
    """Starts two joined processes, each with two devices and a separate cache."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        words = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--num_processes=2"]
    options = {"devices": 2, **environment}
    return [
        Process(config, workdir, *words, f"--process_id={n}", cache=f"cache{n}", **options)
        for n in range(2)
    ]
