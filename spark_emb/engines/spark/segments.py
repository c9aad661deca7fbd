"""What datasets on Spark have in common, in a classic session and through Spark Connect."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from spark_emb.engines.interface import Task

# Given a partition's number and its values, the form in which Spark takes them.
Encode = Callable[[int, Iterable[Any]], Iterator[Any]]


@dataclass(frozen=True)
class Segment:
    """Consecutive partitions of a dataset: where their values come from, and the tasks that wait to run on them."""

    source: Any  # what the engine keeps values in; or a DataFrame, whose values are its Arrow batches
    # Each with the number of segments that came before this one when it was added, since a union renumbers.
    tasks: tuple[tuple[Task[Any, Any], int], ...] = ()

    def run(self, encode: Encode, sizes_before: list[int]) -> Encode:
        """The result takes a partition's number within this segment."""
        tasks = [(task, sum(sizes_before[len(sizes_before) - before :])) for task, before in self.tasks]
        first_partition = sum(sizes_before)

        def run_tasks(own_partition: int, values: Iterable[Any]) -> Iterator[Any]:
            source = iter(values)
            values = source
            for task, shift in tasks:
                values = task(shift + own_partition, iter(values))
            yield from encode(first_partition + own_partition, values)
            for _ in source:  # Spark reuses a worker only if it has read all its input
                pass

        return run_tasks


def with_task(segments: Sequence[Segment], task: Task[Any, Any]) -> list[Segment]:
    return [Segment(each.source, (*each.tasks, (task, before))) for before, each in enumerate(segments)]
