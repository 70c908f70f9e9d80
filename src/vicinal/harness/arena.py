"""Run contestants one after another on a job, and check their answers against each other."""

from collections.abc import Sequence
from typing import Self

from numpy.typing import NDArray

from vicinal._common.progress import progress_bar
from vicinal.harness.agreement import agreements
from vicinal.harness.contestants import Contestant
from vicinal.harness.job import Job
from vicinal.harness.result import Lead, Result
from vicinal.harness.worker import Worker, WorkerError


class Arena:
    """Contestants' processes, with one thread count and environment, kept from race to race."""

    def __init__(self, threads: int, environment: dict[str, str] | None = None) -> None:
        self._threads, self._environment = threads, environment or {}
        self._workers: dict[str, Worker] = {}

    def race(
        self, job: Job, contestants: Sequence[Contestant], patience: float, progress: bool = False
    ) -> list[Result]:
        """The result of each contestant that is installed and can do the job.

        No run of the queries is meant to take more than `patience` seconds.
        """
        entrants = [contestant for contestant in contestants if contestant.can_run(job)]
        results: list[Result] = []
        answers: list[NDArray] = []
        # Ours and the peers have separate leaders, so the best of each is timed with full care.
        leads = {True: Lead(), False: Lead()}
        with progress_bar(len(entrants), progress) as bar:
            for contestant in entrants:
                side = contestant.ours
                try:
                    result, ids = self._worker(contestant).measure(job, leads[side], patience)
                    leads[side] = leads[side].after(result)
                    answers.append(ids)
                except WorkerError as error:
                    self._workers.pop(contestant.name).close()
                    result = Result(contestant.name, error=str(error))
                results.append(result)
                bar.update(1)
        finished = [result for result in results if result.error is None]
        for result, agreement in zip(finished, agreements(job, answers), strict=True):
            result.agreement = agreement
        return results

    def _worker(self, contestant: Contestant) -> Worker:
        if contestant.name not in self._workers:
            self._workers[contestant.name] = Worker(contestant, self._threads, self._environment)
        return self._workers[contestant.name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        while self._workers:
            self._workers.popitem()[1].close()
