"""Two ways to carry out a search's steps: here and now, or as a graph for Dask to run later."""

from collections.abc import Callable, Iterator
from typing import Any

import dask
from dask.delayed import Delayed
from distributed import Client

from vicinal.dask.placement import SearchesStayAtShards
from vicinal.dask.routing import Plan
from vicinal.dask.shard import Answers, Shard

# Answers fetched at a time, which bounds the caller's memory when every shard is asked.
ANSWERS_A_FETCH = 32


def keep_searches_at_shards(client: Client) -> None:
    searches = {task.__name__ for task in (box_of_shard, answer_request, answer_plan)}
    client.register_plugin(SearchesStayAtShards(Shard.__name__, searches))


def box_of_shard(shard: Shard) -> Any:
    return shard.box


def answer_request(shard: Shard, method: Callable[..., Any], request: Any, *args: Any) -> Any:
    try:
        return method(shard, *request, *args)
    except (ValueError, MemoryError) as error:
        error.add_note(
            f"Ids count from the start of {shard.name}, and rows among those sent there."
        )
        raise


def answer_plan(
    shard: Shard, method: Callable[..., Any], plan: Plan, number: int, *args: Any
) -> Any:
    request = plan.request(number)
    return None if request is None else answer_request(shard, method, request, *args)


def _asked(*answers: Any) -> Answers:
    return [(number, answer) for number, answer in enumerate(answers) if answer is not None]


class Now:
    """The caller plans and merges, so a shard that no query reaches gets no task."""

    def __init__(self, shards: list[Delayed], client: Client | None) -> None:
        self.shards, self.client = shards, client

    def step(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(*args)

    def ask(self, plan: Plan, method: Callable[..., Any], *args: Any) -> Iterator[tuple[int, Any]]:
        call, numbers = dask.delayed(answer_request), list(plan.rows)
        tasks = [
            call(self.shards[n], method, plan.request(n), *args).persist(scheduler=self.client)
            for n in numbers
        ]
        for start in range(0, len(tasks), ANSWERS_A_FETCH):
            part = slice(start, start + ANSWERS_A_FETCH)
            answers = dask.compute(*tasks[part], scheduler=self.client)
            yield from zip(numbers[part], answers, strict=True)


class Later:
    """Workers plan and merge. Every shard gets a task, which may find that it has no queries."""

    def __init__(self, shards: list[Delayed]) -> None:
        self.shards = shards

    def step(self, function: Callable[..., Any], *args: Any) -> Any:
        return dask.delayed(function)(*args)

    def ask(self, plan: Any, method: Callable[..., Any], *args: Any) -> Any:
        call = dask.delayed(answer_plan)
        tasks = [call(shard, method, plan, n, *args) for n, shard in enumerate(self.shards)]
        # Inside a list, Dask would rewrite the tasks' graphs and drop their hold on the shards.
        return self.step(_asked, *tasks)
