"""Two ways to carry out a search's steps: here and now, or as a graph for Dask to run later."""

from collections.abc import Callable, Iterator
from typing import Any

import dask
from dask.delayed import Delayed
from distributed import Client, Future, futures_of

from vicinal.dask.merging import Answers
from vicinal.dask.placement import SearchesStayAtShards
from vicinal.dask.routing import Request, Round
from vicinal.dask.shard import Shard

# Fetching only so many answers at a time bounds the caller's memory when every shard is asked.
ANSWERS_PER_FETCH = 32
# NumPy queries travel inside task graphs, which Dask wants to be under 10 MB.
GRAPH_BYTES = 8_000_000

Method = Callable[[Shard, Request], Any]


def keep_searches_at_shards(client: Client) -> None:
    searches = {task.__name__ for task in (describe_shard, answer_request, answer_round)}
    client.register_plugin(SearchesStayAtShards(Shard.__name__, searches))


def describe_shard(shard: Shard) -> Any:
    return shard.box, shard.is_safe


def answer_request(shard: Shard, request: Request, method: Method) -> Any:
    try:
        return method(shard, request)
    except (ValueError, MemoryError) as error:
        error.add_note(
            f"Ids count from the start of {shard.name}, and rows among those sent there."
        )
        raise


def answer_round(shard: Shard, round_: Round, number: int, method: Method) -> Any:
    request = round_.request(number)
    return None if request is None else answer_request(shard, request, method)


def _asked(*answers: Any) -> Answers:
    return [(number, answer) for number, answer in enumerate(answers) if answer is not None]


class Now:
    """The caller routes and merges, so a shard that no query reaches gets no task."""

    def __init__(self, shards: list[Delayed], client: Client | None) -> None:
        self.shards, self.client = shards, client

    def step(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(*args)

    def ask(self, round_: Round, method: Method) -> Iterator[tuple[int, Any]]:
        numbers = list(round_.rows)
        if self.client is None:
            call = dask.delayed(answer_request)
            tasks = [call(self.shards[n], round_.request(n), method) for n in numbers]
            yield from zip(numbers, dask.compute(*tasks), strict=True)
        elif numbers:
            futures = self._submit(self.client, round_, method)
            for start in range(0, len(futures), ANSWERS_PER_FETCH):
                part = slice(start, start + ANSWERS_PER_FETCH)
                yield from zip(numbers[part], self.client.gather(futures[part]), strict=True)

    def _submit(self, client: Client, round_: Round, method: Method) -> list[Future]:
        """Send the tasks in as few messages as hold them: each costs the scheduler milliseconds."""
        shards = [futures_of(self.shards[number])[0] for number in round_.rows]
        requests = [round_.request(number) for number in round_.rows]
        largest = round_.queries.nbytes + round_.radii.nbytes
        largest = largest * max(map(len, round_.rows.values())) // len(round_.queries)
        batch_size = max(GRAPH_BYTES // largest, 1)
        return client.map(
            answer_request, shards, requests, method=method, pure=False, batch_size=batch_size
        )


class Later:
    """Workers route and merge. Every shard gets a task, which may find that it has no queries."""

    def __init__(self, shards: list[Delayed]) -> None:
        self.shards = shards

    def step(self, function: Callable[..., Any], *args: Any) -> Any:
        return dask.delayed(function)(*args)

    def ask(self, round_: Any, method: Method) -> Any:
        call = dask.delayed(answer_round)
        tasks = [call(shard, round_, n, method) for n, shard in enumerate(self.shards)]
        # Inside a list, Dask would rewrite the tasks' graphs and drop their hold on the shards.
        return self.step(_asked, *tasks)
