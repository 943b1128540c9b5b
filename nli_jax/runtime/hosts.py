"""Joins several processes into one training run, and passes values between them.

All hosts must call every function here except `is_process_zero` and `local_share`, in the same
order. With a single host, no function touches a device.
"""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from nli_jax.runtime.process_settings import set_xla_flag
from parser_port.errors import InputError

T = TypeVar("T")
_HEARTBEAT_TIMEOUT_SECONDS = 30  # A host that is silent this long is dead, and the others exit.
_MAX_MESSAGE_BYTES = 2**24


def join(detect: bool, coordinator: str | None, count: int | None, index: int | None) -> None:
    """Starts JAX's distributed runtime if any host flag was given. Call it before making arrays."""
    given = [value is not None for value in (coordinator, count, index)]
    if not detect and not any(given):
        return
    if not detect and not all(given):
        raise InputError("Give --coordinator, --num_processes and --process_id together.")
    if coordinator is not None and not re.fullmatch(r".+:\d{1,5}", coordinator):
        raise InputError(f"--coordinator takes HOST:PORT, not {coordinator!r}.")
    if count is not None and index is not None and not 0 <= index < count:
        raise InputError(f"--process_id must be from 0 to below --num_processes, not {index}.")
    # JAX's own service would swallow SIGTERM, on which the training loop saves and exits.
    jax.config.update("jax_enable_preemption_service", False)
    # XLA would split GPU autotuning among the hosts and wait for every host's part. A host that
    # finds the program in its compilation cache never sends one, and only process 0 writes there.
    set_xla_flag("--xla_gpu_shard_autotuning", "false")
    loopback = coordinator is not None and coordinator.startswith(("127.", "localhost:"))
    try:
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            # Detection asks a cloud's metadata service, so it runs only when it is wanted.
            cluster_detection_method=None if detect else "deactivate",
            coordinator_bind_address=coordinator if loopback else None,
            heartbeat_timeout_seconds=_HEARTBEAT_TIMEOUT_SECONDS,
        )
    except ValueError as error:
        raise InputError(
            f"The hosts could not be joined ({error}). Outside a TPU pod or a Slurm job, give "
            "--coordinator, --num_processes and --process_id in place of --distributed."
        ) from None
    # On the CPU runtime, a step that process 0 had read back from the cache hung the others.
    if jax.default_backend() == "cpu":
        jax.config.update("jax_enable_compilation_cache", False)


def require_joined() -> None:
    """Raises InputError on a multi-host pod where JAX's distributed runtime was not started.

    libtpu joins a pod's hosts by itself, but saving a checkpoint needs JAX's runtime too.
    """
    if jax.process_count() > 1 and not jax.distributed.is_initialized():
        raise InputError(
            f"This is one of {jax.process_count()} hosts of a pod. Give --distributed on all of "
            "them, or from Python call jax.distributed.initialize() first."
        )


def is_process_zero() -> bool:
    """Returns whether this is process 0, the only host that logs and writes to the workdir."""
    return jax.process_index() == 0


def local_share(items: Sequence[T]) -> Sequence[T]:
    """Returns every nth item, so that the n hosts divide `items` among them."""
    return items[jax.process_index() :: jax.process_count()]


def gather(array: np.ndarray) -> np.ndarray:
    """Returns all hosts' arrays stacked in host order, as [hosts, *array.shape]."""
    if jax.process_count() == 1:
        return array[None]
    return np.asarray(multihost_utils.process_allgather(array))


def broadcast(array: np.ndarray, source: int = 0) -> np.ndarray:
    """Returns host `source`'s array bit for bit. Each host must pass the same shape and dtype."""
    if jax.process_count() == 1:
        return array
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    received = np.empty_like(content)
    for start in range(0, len(content), _MAX_MESSAGE_BYTES):
        part = content[start : start + _MAX_MESSAGE_BYTES]
        # Powers of two limit recompilation. Integers stay exact, as a broadcast sums with zeros.
        size = max(4096, 1 << (len(part) - 1).bit_length())
        message = np.pad(part, (0, size - len(part))).view(np.uint32)
        message = multihost_utils.broadcast_one_to_all(message, jax.process_index() == source)
        received[start : start + len(part)] = message.view(np.uint8)[: len(part)]
    return received.view(array.dtype).reshape(array.shape)


def from_process_zero(value: Any) -> Any:
    """Returns process 0's `value` on every host. The value must be JSON-serialisable."""
    if jax.process_count() == 1:
        return value
    text = np.frombuffer(json.dumps(value).encode(), np.uint8)
    length = int(broadcast(np.array(len(text))))
    return json.loads(broadcast(np.resize(text, length)).tobytes())


def on_process_zero(action: Callable[[], Any]) -> Any:
    """Runs `action` on process 0 only. Every host returns its result or raises its error."""
    if jax.process_count() == 1:
        return action()
    result = message = None
    if is_process_zero():
        try:
            result = action()
        except (InputError, OSError) as error:
            message = str(error)
    result, message = from_process_zero([result, message])
    if message is not None:
        raise InputError(message)
    return result


def require_same(what: str, value: str) -> None:
    """Raises InputError on every host, naming `what`, if any host's `value` is not process 0's."""
    differs = gather(np.array(from_process_zero(value) != value, np.int32))
    if differs.any():
        raise InputError(
            f"Process {differs.argmax()} does not have the same {what} as process 0. "
            "Every host needs the same command, files and number of devices."
        )
