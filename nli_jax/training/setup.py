"""What a task and its settings make of a run, before any weight exists."""

from collections.abc import Sequence

from flax import nnx
from ml_collections import ConfigDict

from nli_jax.runtime.devices import Cluster
from nli_jax.training.batches import Batches
from nli_jax.training.feed import Feed, default_steps_per_call
from nli_jax.training.optimizers import make_optimizer
from nli_jax.training.stacked_layers import stacked_graph
from nli_jax.training.step import Objective
from nli_jax.training.tasks.task import Task
from nli_jax.training.timetable import Timetable
from parser_port.io.weights import count_parameters


class Setup:
    """It serves every seed of its config."""

    def __init__(self, task: Task, config: ConfigDict, cluster: Cluster, dtype: str):
        self._settings = settings = config.train
        self._cluster = cluster
        model = nnx.eval_shape(lambda: task.build(nnx.Rngs(0)))
        self.graph, self.parameters = nnx.graphdef(model), count_parameters(model)
        steps_per_epoch = task.examples.order(settings.batch_size, config.seed).steps_per_epoch
        self.timetable = Timetable(settings, steps_per_epoch)
        self.optimizer = make_optimizer(config.optimizer, self.timetable.scheduled_steps)
        self.objective = Objective(
            stacked_graph(model),
            task.losses,
            cluster.tuning,
            dtype,
            settings.micro_batches,
            settings.get("rematerialize", False),
        )

    def batches(self, task: Task, seed: int) -> Batches:
        size, parts = self._settings.batch_size, self._settings.micro_batches
        return Batches(task.examples, size, seed, self._cluster, parts)

    def feed(self, seeds: Sequence[Batches]) -> Feed:
        chosen = self._settings.steps_per_call
        return Feed(seeds, chosen or default_steps_per_call(seeds[0], self.parameters))
