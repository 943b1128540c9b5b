"""Our side of each row, through the code that training and prediction use."""

import dataclasses
import os
import statistics
import tempfile
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from benchmarks import random_models
from benchmarks.flops import FORWARD_FLOPS, TRAINING_FACTOR
from benchmarks.sampling import representatives
from benchmarks.settings import QUICK, Row, Settings
from benchmarks.timing import Trial, seconds_of, time_rounds
from benchmarks.workload import Workload
from nli_jax import devices
from nli_jax.config import get_config
from nli_jax.data.batching import BatchOrder
from nli_jax.data.pairs import Pair
from nli_jax.packing import packed
from nli_jax.predictor import Predictor
from nli_jax.syntax.cache import SHARD_PAIRS
from nli_jax.training.optimizers import make_optimizer
from nli_jax.training.step import Batch, initial_state, make_step

_PRODUCT_SIZES = {"cpu": 2048, "cuda": 8192}
_FILL_SAMPLE_PAIRS = 512


class _OurTrial(Trial):
    def device_bytes(self) -> int | None:
        return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")


def _losses(model: Any, examples: Any, rngs: nnx.Rngs) -> jax.Array:
    inputs, targets = examples
    logits = model(*inputs, rngs).astype(np.float32)
    return optax.softmax_cross_entropy_with_integer_labels(logits, targets)


def _product_flops_per_second(settings: Settings) -> float:
    """The ceiling: one large matrix product, at the precision of the steps."""
    size = _PRODUCT_SIZES[settings.device]
    values = np.random.default_rng(0).standard_normal((size, size), np.float32)
    matrix, product = jnp.asarray(values, settings.dtype), jax.jit(jnp.matmul)

    def run(passes: int) -> None:
        for _ in range(passes):
            result = product(matrix, matrix)
        result.block_until_ready()

    run(1)
    return 2 * size**3 / statistics.median(time_rounds(run, QUICK))


class Training(_OurTrial):
    """Steps on a sample of the batches that a real run's first epoch has."""

    def __init__(self, row: Row, settings: Settings):
        workload, config = Workload.load(settings.workload), get_config(row.config)
        self.effort, self._settings, self._row = settings.effort, settings, row
        pipeline = random_models.make_pipeline(config, workload)
        self._dataset = random_models.make_dataset(pipeline, workload)
        self._targets = np.array(
            [pipeline.spec.labels.index(str(pair.label)) for pair in workload.train], np.int32
        )
        self._order = BatchOrder(self._dataset.lengths, config.train.batch_size, config.seed)
        self._steps = row.epochs * self._order.steps_per_epoch

        epoch = [self._order[step] for step in range(self._order.steps_per_epoch)]
        self._lengths = self._real_lengths()
        self._tokens = [int(self._lengths[indices].sum()) for indices in epoch]
        count = self.effort.bert_batches if row.is_bert else self.effort.word_batches
        self._sample = representatives(self._tokens, count)
        self.units = len(self._sample)
        self._description = self._survey()

        model = random_models.with_random_weights(pipeline.abstract_model())
        optimizer = make_optimizer(config.optimizer, self._steps)
        self._step = make_step(
            nnx.graphdef(model), _losses, optimizer, config.seed, dtype=settings.dtype
        )
        self._state = jax.block_until_ready(devices.replicate(initial_state(model, optimizer)))
        self._number = 0

    def _real_lengths(self) -> np.ndarray:
        if self._row.is_bert:
            return np.array([[len(example.ids)] for example in self._dataset.examples])
        return np.array([[len(s.tokens or ()) for s in p.sentences] for p in self._dataset.pairs])

    def _batch(self, step: int) -> Batch:
        def stack(indices: np.ndarray, rows: int) -> tuple[Any, np.ndarray]:
            inputs = self._dataset.batch(indices, rows, (0, step), self._order.shape(indices))
            return inputs, np.pad(self._targets[indices], (0, rows - len(indices)))

        return Batch.of(stack, self._order[step], self._order.largest)

    def _count_shapes(self, steps: Sequence[int]) -> int:
        def likeness(step: int) -> tuple:
            """Batches that agree in this have the same shape, so only one of them is built."""
            indices = self._order[step]
            pieces = self._lengths[indices].sum() if self._row.is_bert else 0
            return *self._dataset.lengths[indices].max(axis=0), pieces

        distinct = sorted({likeness(step): step for step in steps}.values())
        batches = (packed(self._batch(step), 1) for step in distinct)
        return len({tuple(map(np.shape, jax.tree.leaves(batch))) for batch in batches})

    def _survey(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        batches, spec = [self._order[step] for step in self._sample], self._dataset.pipeline.spec
        if self._row.kind == "step" and (forward := FORWARD_FLOPS.get(spec.name)):
            lengths = self._lengths[np.concatenate(batches)].tolist()
            flops = sum(forward(spec.architecture, len(spec.labels), each) for each in lengths)
            found["useful_flops_a_step"] = TRAINING_FACTOR * flops / self.units
        return found | {
            "batches": [indices.tolist() for indices in batches],
            "run_steps": self._steps,
            "run_shapes": self._count_shapes(range(self._steps)),
            "timed_shapes": self._count_shapes(self._sample),
            "tokens_a_step": statistics.mean(self._tokens[step] for step in self._sample),
            "tokens_a_step_in_epoch": statistics.mean(self._tokens),
        }

    def describe(self) -> dict[str, Any]:
        return self._description

    def run(self, passes: int) -> None:
        for step in self._sample * passes:
            self._state, (loss, _) = self._step(self._state, self._number, self._batch(step))
            self._number += 1
        jax.block_until_ready(self._state)
        if not np.isfinite(loss):
            raise FloatingPointError(f"The loss is {loss}.")

    def measure(self) -> dict[str, Any]:
        measured = super().measure()
        if "useful_flops_a_step" in self._description:
            measured["product_flops_per_second"] = _product_flops_per_second(self._settings)
        return measured


class Prediction(_OurTrial):
    def __init__(self, row: Row, settings: Settings):
        workload, self.effort = Workload.load(settings.workload), settings.effort
        pipeline = random_models.make_pipeline(get_config(row.config), workload)
        model = random_models.with_random_weights(pipeline.abstract_model())
        self._predictor = Predictor(pipeline, model)
        self._texts = workload.dev[: self.effort.predicted_pairs]

    def describe(self) -> dict[str, Any]:
        return {"pairs": len(self._texts)}

    def run(self, passes: int) -> None:
        for _ in range(passes):
            self._predictor.predict(self._texts)


def _parsed_tokens(pairs: Sequence[Pair]) -> int:
    """A sentence that recurs within a shard of the cache is parsed once."""
    shards = (pairs[start : start + SHARD_PAIRS] for start in range(0, len(pairs), SHARD_PAIRS))
    distinct = ({sentence for pair in shard for sentence in pair.sentences} for shard in shards)
    return sum(len(sentence.tokens or ()) for sentences in distinct for sentence in sentences)


class CacheFill(_OurTrial):
    """Tags and parses the training pairs into an empty cache, with compilation.

    It is timed once, under +SA, for every `run` row: +LF runs the same parser and then does less.
    A sample is filled twice, which gives the compile time. Then the whole set is filled, except in
    a quick run, which scales the sample's time by the number of tokens that are parsed.
    """

    def __init__(self, settings: Settings):
        workload, self._scratch = Workload.load(settings.workload), settings.scratch
        self.effort = settings.effort._replace(rounds=1)
        self._pipeline = dataclasses.replace(
            random_models.make_pipeline(get_config("da_sa"), workload),
            parser=random_models.published_size_parser(workload),
        )
        self._pairs, self._sample = workload.train, workload.train[:_FILL_SAMPLE_PAIRS]

    def _fill(self, pairs: Sequence[Pair]) -> None:
        os.environ["NLI_JAX_CACHE"] = tempfile.mkdtemp(dir=self._scratch)
        self._pipeline.prepare(pairs, cache=True)

    def run(self, passes: int) -> None:
        for _ in range(passes):
            self._fill(self._sample)

    def measure(self) -> dict[str, Any]:
        sample = super().measure()
        if self.effort.quick:
            scale = _parsed_tokens(self._pairs) / _parsed_tokens(self._sample)
            seconds = scale * sample["median_seconds"]
        else:
            seconds = seconds_of(lambda: self._fill(self._pairs))
        return {
            "seconds": sample["compile_seconds"] + seconds,
            "compile_seconds": sample["compile_seconds"],
            "projected": self.effort.quick,
        }
