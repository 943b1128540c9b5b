"""Keeps the devices fed: a thread builds the next calls' batches while they work."""

import collections
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from nli_jax.data.shapes import Shape, holding
from nli_jax.training.batches import Batches
from nli_jax.training.stacked_batches import Entry, Layout, StackedBatches

_CALLS_AHEAD = 3
_LIGHT_STEPS = 32  # In one call, by default, if a step is light.
_LIGHT_STEPS_ALIKE = 16  # Fewer if they share a shape, since the longest batch pads all.
_SPARE_ROOM = 1.2  # Beyond mean batches. A call whose batches need more has fewer steps.


class Dispatch(NamedTuple):
    stacked_batches: StackedBatches
    real_rows: list[list[int]]  # By step, then by seed.


def default_steps_per_call(batches: Batches, parameters: int, has_loops: bool = False) -> int:
    """Chooses how many steps share a call.

    A heavy step hides the cost of its call, and alone it compiles a shape only when needed. Where a
    call's steps are padded alike, so does a model that loops over tokens or layers: it launches
    hundreds of kernels, and padding would only slow it.
    """
    device_profile, work = (
        batches.cluster.device_profile,
        parameters * batches.rows / batches.cluster.devices,
    )
    if work > device_profile.light_step or (has_loops and not device_profile.branches):
        return 1
    return _LIGHT_STEPS if device_profile.branches else _LIGHT_STEPS_ALIKE


class DataLoader:
    """The calls of one seed, or of several that share each step.

    If the device's step may branch, each step of a call has its own shape. If not, the steps fall
    into fixed blocks of `steps_per_call`, and all of a block have the shape that holds its longest
    batch. A step's shape, and so its rounding, then does not depend on where the run last stopped.
    """

    def __init__(self, seeds: Sequence[Batches], steps_per_call: int):
        self._seeds, first = seeds, seeds[0]
        self.steps_per_call = steps_per_call
        self._devices = first.cluster.local_devices
        self._mixes_shapes = steps_per_call > 1 and first.cluster.device_profile.branches
        self._block = 1 if self._mixes_shapes else steps_per_call
        firsts = range(0, first.order.steps_per_epoch, self._block)
        needs = [self._need([step] * len(seeds)) for step in firsts]
        self.shapes = first.shapes
        if len(seeds) > 1 or self._block > 1:
            self.shapes = first.shapes_for(needs, holding(needs))
        self._layouts = tuple(Layout.of(first.empty(s), self._devices) for s in self.shapes.all)
        sizes = [self._layout(self.shapes.fit(need)).size for need in needs]
        usual = int(_SPARE_ROOM * self.steps_per_call * sum(sizes) / len(sizes))
        self._room = len(seeds) * max(usual, *(layout.size for layout in self._layouts))

    def _need(self, steps: Sequence[int]) -> Shape:
        shifts = [place - steps[0] % self._block for place in range(self._block)]
        return holding(
            batches.need_at(max(0, step + shift))
            for batches, step in zip(self._seeds, steps, strict=True)
            for shift in shifts
        )

    def _layout(self, shape: Shape) -> Layout:
        return self._layouts[self.shapes.all.index(shape)]

    def shape(self, steps: Sequence[int]) -> Shape:
        """The padded shape of the step in which each seed takes its own of `steps`."""
        return self.shapes.fit(self._need(steps))

    def call(self, starts: Sequence[int], most: int) -> Dispatch:
        """Up to `most` steps, for each seed from its own of `starts`."""
        shape, steps, end = self.shape(starts), [], 0
        layouts, token_budget = self._device_form(shape)
        for taken in range(min(most, self.steps_per_call - starts[0] % self._block)):
            numbers = [start + taken for start in starts]
            shape = self.shape(numbers) if self._mixes_shapes else shape
            layout = self._layout(shape)
            if (end := end + len(starts) * layout.size) > token_budget:
                break
            own = list(zip(self._seeds, numbers, strict=True))
            entry = Entry(
                layout=self.shapes.all.index(shape) if self._mixes_shapes else 0,
                start=end - len(starts) * layout.size,
                seeds=[batches.seed for batches in self._seeds],
                numbers=numbers,
                real_rows=[len(batches.order[number]) for batches, number in own],
            )
            # Each is built as it is written, so that all use the same few pages of memory.
            steps.append((entry, map(Batches.build, self._seeds, numbers, [shape] * len(own))))
        stacked_batches = StackedBatches.of(
            steps, layouts, self.steps_per_call, (self._devices, token_budget)
        )
        return Dispatch(stacked_batches, [entry.real_rows for entry, _ in steps])

    def blank_batches(self, shape: Shape) -> StackedBatches:
        """A bundle without steps, from which to compile the program that runs `shape`."""
        layouts, token_budget = self._device_form(shape)
        return StackedBatches.blank(
            layouts, self.steps_per_call, len(self._seeds), (self._devices, token_budget)
        )

    def _device_form(self, shape: Shape) -> tuple[tuple[Layout, ...], int]:
        """The layouts of the program that runs `shape`, and the size of its batches in words."""
        if self._mixes_shapes:
            return self._layouts, self._room
        layout = self._layout(shape)
        return (layout,), self.steps_per_call * len(self._seeds) * layout.size

    def ahead(
        self, starts: Sequence[int], last_step: int, next_pause: Callable[[int], int]
    ) -> Generator[Dispatch, None, None]:
        """Yields the calls, which a thread builds in advance.

        Until every seed has passed `last_step`. No call passes the `next_pause` of a step.
        """
        steps = list(starts)

        def next_call() -> Dispatch | None:
            ends = [min(next_pause(step), last_step) - step for step in steps if step < last_step]
            if not ends:
                return None
            call = self.call(steps, min(ends))
            steps[:] = [step + len(call.real_rows) for step in steps]
            return call

        builder = ThreadPoolExecutor(1, "feed")
        try:
            coming = collections.deque(builder.submit(next_call) for _ in range(_CALLS_AHEAD))
            while call := coming.popleft().result():
                coming.append(builder.submit(next_call))
                yield call
        finally:
            builder.shutdown(cancel_futures=True)
