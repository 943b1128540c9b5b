"""Keeps the devices fed: a thread builds the next calls' batches while they work."""

import collections
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from nli_jax.data.shapes import Shape, holding
from nli_jax.training.batches import Batches
from nli_jax.training.bundle import Bundle, Entry, Layout

_CALLS_AHEAD = 3
_LIGHT_STEPS = 32  # In one call, by default, if a step is light.
_SPARE_ROOM = 1.2  # Beyond mean batches. A call whose batches need more has fewer steps.


class Call(NamedTuple):
    bundle: Bundle
    real_rows: list[list[int]]  # By step, then by seed.


def default_steps_per_call(batches: Batches, parameters: int) -> int:
    """A heavy step hides the cost of its call, and alone it compiles a shape only when needed."""
    work = parameters * batches.rows / batches.cluster.devices
    return _LIGHT_STEPS if work <= batches.cluster.tuning.light_step else 1


class Feed:
    """The calls of one seed, or of several that share each step."""

    def __init__(self, seeds: Sequence[Batches], steps_per_call: int):
        self._seeds, first = seeds, seeds[0]
        self.steps_per_call = steps_per_call
        self._devices = first.cluster.own_devices
        needs = [self._need([step] * len(seeds)) for step in range(first.order.steps_per_epoch)]
        self.shapes = first.shapes if len(seeds) == 1 else first.shapes_for(needs, holding(needs))
        self._layouts = tuple(Layout.of(first.empty(s), self._devices) for s in self.shapes.all)
        sizes = [self._layout(self.shapes.fit(need)).size for need in needs]
        usual = int(_SPARE_ROOM * self.steps_per_call * sum(sizes) / len(sizes))
        self._room = len(seeds) * max(usual, *(layout.size for layout in self._layouts))

    def _need(self, steps: Sequence[int]) -> Shape:
        return holding(s.need_at(step) for s, step in zip(self._seeds, steps, strict=True))

    def _layout(self, shape: Shape) -> Layout:
        return self._layouts[self.shapes.all.index(shape)]

    def shape(self, steps: Sequence[int]) -> Shape:
        """That of the step in which each seed takes its own of `steps`."""
        return self.shapes.fit(self._need(steps))

    def call(self, starts: Sequence[int], most: int) -> Call:
        """Up to `most` steps, for each seed from its own of `starts`."""
        steps, end, shared = [], 0, self.steps_per_call > 1
        for taken in range(min(most, self.steps_per_call)):
            numbers = [start + taken for start in starts]
            shape = self.shape(numbers)
            layout = self._layout(shape)
            if (end := end + len(starts) * layout.size) > self._room:
                break
            own = list(zip(self._seeds, numbers, strict=True))
            entry = Entry(
                layout=self.shapes.all.index(shape) if shared else 0,
                start=end - len(starts) * layout.size,
                seeds=[batches.seed for batches in self._seeds],
                numbers=numbers,
                real_rows=[len(batches.order[number]) for batches, number in own],
            )
            # Each is built as it is written, so that all use the same few pages of memory.
            steps.append((entry, map(Batches.build, self._seeds, numbers, [shape] * len(own))))
        layouts, room = (self._layouts, self._room) if shared else ((layout,), end)
        bundle = Bundle.of(steps, layouts, self.steps_per_call, (self._devices, room))
        return Call(bundle, [entry.real_rows for entry, _ in steps])

    def ahead(
        self, starts: Sequence[int], last_step: int, next_pause: Callable[[int], int]
    ) -> Generator[Call, None, None]:
        """Yields the calls, which a thread builds in advance.

        Until every seed has passed `last_step`. No call passes the `next_pause` of a step.
        """
        steps = list(starts)

        def next_call() -> Call | None:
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
