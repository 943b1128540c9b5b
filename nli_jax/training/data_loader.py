"""Groups training batches into dispatches, which a background thread builds in advance.

A dispatch is one call of the compiled training function. It runs one or more steps.
"""

import collections
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from nli_jax.data.shapes import Shape, enclosing_shape
from nli_jax.training.batches import Batches
from nli_jax.training.stacked_batches import Layout, StackedBatches, StepEntry

_PREFETCH = 3  # How many dispatches are built in advance.
_LIGHT_STEPS = 32  # The default steps per dispatch, if a step is cheap.
_LIGHT_STEPS_OF_ONE_SHAPE = 16  # Fewer, since all are padded to the longest batch.
_CAPACITY_MARGIN = 1.2  # Over mean-sized batches. A dispatch that would overflow has fewer steps.


class Dispatch(NamedTuple):
    """Holds the batches of one dispatch, and how many non-padding rows each batch has."""

    stacked_batches: StackedBatches
    real_rows: list[list[int]]  # [steps, seeds]


def default_steps_per_call(batches: Batches, parameters: int, has_loops: bool = False) -> int:
    """Chooses how many steps one dispatch runs when `train.steps_per_call` is 0.

    An expensive step runs alone: it hides the dispatch overhead, and a shape then compiles only
    when it is needed. On a device that pads all steps of a dispatch alike, a model that loops over
    tokens or layers also runs alone: it launches hundreds of kernels, and padding would slow it.
    """
    profile = batches.cluster.device_profile
    work = parameters * batches.rows / batches.cluster.devices
    if work > profile.max_shared_step_work or (has_loops and not profile.branches):
        return 1
    return _LIGHT_STEPS if profile.branches else _LIGHT_STEPS_OF_ONE_SHAPE


class DataLoader:
    """Builds the dispatches of one seed, or of several seeds that train together.

    If the device profile allows branches, the steps of a dispatch may differ in shape. Otherwise
    steps fall into fixed blocks of `steps_per_call`, each padded to fit its longest batch. A step's
    shape, and so its rounding, then does not depend on where the run last stopped.
    """

    def __init__(self, seeds: Sequence[Batches], steps_per_call: int):
        self._seeds, first = seeds, seeds[0]
        self.steps_per_call = steps_per_call
        self._devices = first.cluster.local_devices
        self._mixes_shapes = steps_per_call > 1 and first.cluster.device_profile.branches
        self._block = 1 if self._mixes_shapes else steps_per_call
        block_starts = range(0, first.order.steps_per_epoch, self._block)
        tight = [self._tight_shape([step] * len(seeds)) for step in block_starts]
        self.shapes = first.shapes
        if len(seeds) > 1 or self._block > 1:
            self.shapes = first.shapes_for(tight, enclosing_shape(tight))
        self._layouts = {s: Layout.of(first.empty(s), self._devices) for s in self.shapes.all}
        sizes = [self._layouts[self.shapes.fit(shape)].size for shape in tight]
        usual = int(_CAPACITY_MARGIN * steps_per_call * sum(sizes) / len(sizes))
        self._mixed_capacity = len(seeds) * max(usual, *(x.size for x in self._layouts.values()))

    def _tight_shape(self, steps: Sequence[int]) -> Shape:
        shifts = [position - steps[0] % self._block for position in range(self._block)]
        return enclosing_shape(
            batches.tight_shape(max(0, step + shift))
            for batches, step in zip(self._seeds, steps, strict=True)
            for shift in shifts
        )

    def shape(self, steps: Sequence[int]) -> Shape:
        """Returns the padded shape that fits every seed's batch. Seed i is at step `steps[i]`."""
        return self.shapes.fit(self._tight_shape(steps))

    def build_dispatch(self, starts: Sequence[int], max_steps: int) -> Dispatch:
        """Builds a dispatch of at most `max_steps` steps. Seed i starts at step `starts[i]`."""
        shape, steps, offset = self.shape(starts), [], 0
        stacked = self.blank_batches(shape)
        for taken in range(min(max_steps, self.steps_per_call - starts[0] % self._block)):
            numbers = [start + taken for start in starts]
            shape = self.shape(numbers) if self._mixes_shapes else shape
            size = len(starts) * self._layouts[shape].size
            if offset + size > stacked.capacity:
                break
            entry = StepEntry(
                layout=self.shapes.all.index(shape) if self._mixes_shapes else 0,
                offset=offset,
                seeds=[batches.seed for batches in self._seeds],
                step_numbers=numbers,
                real_rows=[len(b.order[n]) for b, n in zip(self._seeds, numbers, strict=True)],
            )
            # Lazy: each batch is built as it is written, so all reuse a few pages of memory.
            steps.append((entry, map(Batches.build, self._seeds, numbers, [shape] * len(starts))))
            offset += size
        stacked.write(steps)
        return Dispatch(stacked, [entry.real_rows for entry, _ in steps])

    def blank_batches(self, shape: Shape) -> StackedBatches:
        """Returns an unfilled input for the compiled program that runs batches of `shape`."""
        steps, seeds = self.steps_per_call, len(self._seeds)
        if self._mixes_shapes:
            layouts, capacity = tuple(self._layouts.values()), self._mixed_capacity
        else:
            layouts, capacity = (self._layouts[shape],), steps * seeds * self._layouts[shape].size
        return StackedBatches.blank(layouts, steps, seeds, self._devices, capacity)

    def prefetch(
        self, starts: Sequence[int], last_step: int, next_pause: Callable[[int], int]
    ) -> Generator[Dispatch, None, None]:
        """Yields prefetched dispatches, from the steps `starts` until all seeds reach `last_step`.

        A dispatch that begins at `step` ends at `next_pause(step)` at the latest.
        """
        steps = list(starts)

        def next_dispatch() -> Dispatch | None:
            left = [min(next_pause(step), last_step) - step for step in steps if step < last_step]
            if not left:
                return None
            dispatch = self.build_dispatch(steps, min(left))
            steps[:] = [step + len(dispatch.real_rows) for step in steps]
            return dispatch

        builder = ThreadPoolExecutor(1, "data_loader")
        try:
            queue = collections.deque(builder.submit(next_dispatch) for _ in range(_PREFETCH))
            while dispatch := queue.popleft().result():
                queue.append(builder.submit(next_dispatch))
                yield dispatch
        finally:
            builder.shutdown(cancel_futures=True)
