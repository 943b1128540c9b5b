"""Runs the command line, records what it did in the file SEEN, and can kill it on cue.

KILL_AT is `PATTERN:N`: kill -9 just before the Nth rename of a file or folder to a matching path.
HEARTBEAT_TIMEOUT shortens the seconds after which a silent host counts as dead.
"""

import hashlib
import json
import os
import re
import signal
import sys
from pathlib import Path

sys.modules["torch"] = None  # As if absent: tensorboardX would spend seconds on importing it.

# ruff: noqa: E402
import jax
import numpy as np

from nli_jax import cli
from nli_jax.runtime import devices, hosts
from nli_jax.syntax import cache
from nli_jax.training import loop

seen = {"parsed": 0, "rows": [], "replicas": []}
cache.SHARD_PAIRS = 8
if "HEARTBEAT_TIMEOUT" in os.environ:
    hosts._HEARTBEAT_TIMEOUT_SECONDS = int(os.environ["HEARTBEAT_TIMEOUT"])
pattern, _, count = os.environ.get("KILL_AT", "^$:1").rpartition(":")
renames = iter(range(int(count) - 1, -(10**9), -1))


def before(owner, name, action):
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: (action(*args), original(*args, **kwargs))[1])


def kill_on_cue(_, target):
    if re.search(pattern, str(target)) and next(renames) == 0:
        os.kill(os.getpid(), signal.SIGKILL)


def note_replicas(running, *_):
    leaves = jax.tree.leaves(running._state)
    seen["replicas"] = [
        hashlib.sha256(
            b"".join(np.asarray(leaf.addressable_shards[n].data).tobytes() for leaf in leaves)
        ).hexdigest()
        for n in range(jax.local_device_count())
    ]


def note_rows(cluster, rows, local_rows=devices.Cluster.local_rows):
    seen["rows"] = list(range(rows)[local_rows(cluster, rows)])


before(Path, "replace", kill_on_cue)
before(cache, "compute_features", lambda *a: seen.update(parsed=seen["parsed"] + len(a[2])))
before(loop._Loop, "_save", note_replicas)
before(devices.Cluster, "local_rows", note_rows)
try:
    cli.main(sys.argv[1:])
finally:
    Path(os.environ["SEEN"]).write_text(json.dumps(seen))
