"""Keeping each search on the worker that holds its shard.

Left to itself, Dask copies a task's inputs to whichever worker is idle, which in time would fill
that worker with every shard. Annotations cannot prevent it: optimising an array's graph drops them.
"""

from typing import Any

from dask.utils import key_split
from distributed import Scheduler, SchedulerPlugin, stealing


class SearchesStayAtShards(SchedulerPlugin):
    """The arguments are the names of the function that makes a shard, and of those that use one."""

    name = "vicinal-searches-stay-at-shards"
    idempotent = True

    def __init__(self, shard_task: str, search_tasks: set[str]) -> None:
        self.shard_task, self.search_tasks = shard_task, search_tasks

    async def start(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        stealing.fast_tasks.update(self.search_tasks)  # Idle workers never take these.

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if finish == "waiting" and key_split(key) in self.search_tasks:
            self._place(self.scheduler.tasks[key])
        elif finish == "memory" and key_split(key) == self.shard_task:  # Perhaps after a loss.
            for task in self.scheduler.tasks[key].waiters or ():
                if task.prefix.name in self.search_tasks:
                    self._place(task)

    def _place(self, search: Any) -> None:
        for task in search.dependencies:
            if task.prefix.name == self.shard_task and task.who_has:
                search.worker_restrictions = {worker.address for worker in task.who_has}
                search.loose_restrictions = True  # The search outlives the worker.
