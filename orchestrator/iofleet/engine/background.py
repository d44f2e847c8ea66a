"""Runs the queued jobs, in every orchestrator."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import threading
from collections.abc import Callable

import procrastinate
import psycopg
from procrastinate.exceptions import ConnectorException

from iofleet.engine.rollup import catch_up, roll_up
from iofleet.engine.webhooks import TIMEOUT_S, deliver
from iofleet.store.database.pool import Pool
from iofleet.store.jobs import Task
from iofleet.store.removal import expire

log = logging.getLogger(__name__)

# Each takes the pool and the job's arguments, and may be run more than once.
TASKS: dict[Task, Callable[..., None]] = {
    "roll_up": roll_up,
    "catch_up": catch_up,
    "deliver": deliver,
    "expire": expire,
}
# The waits are 3 s, 9 s and so on up to 36 minutes.
_RETRIES = procrastinate.RetryStrategy(max_attempts=7, exponential_wait=3)


def run_worker(
    database_url: str, pool: Pool, closing: threading.Event, retain_s: float | None
) -> None:
    """Runs until `closing` is set, through any number of database restarts."""
    while not closing.is_set():
        try:
            asyncio.run(_work(_app(database_url, pool, retain_s), closing))
        except (ConnectorException, psycopg.Error) as error:
            cause = error.__cause__ or error
            log.warning("background jobs can't use the database, and will try again: %s", cause)
        closing.wait(1)


def _app(database_url: str, pool: Pool, retain_s: float | None) -> procrastinate.App:
    connector = procrastinate.PsycopgConnector(
        conninfo=database_url, min_size=1, max_size=2, timeout=5
    )
    app = procrastinate.App(connector=connector)
    for name, task in TASKS.items():
        bound = functools.update_wrapper(functools.partial(task, pool), task)
        app.task(name=name, retry=_RETRIES)(bound)
    app.periodic(cron="* * * * *")(app.tasks["catch_up"])
    if retain_s is not None:
        app.periodic(cron="*/10 * * * *", task_kwargs={"keep_s": retain_s})(app.tasks["expire"])

    @app.periodic(cron="* * * * *")
    @app.task(name="retry_stalled", queueing_lock="retry_stalled")
    async def retry_stalled(timestamp: int) -> None:
        """Takes up the jobs of an orchestrator that died."""
        for job in await app.job_manager.get_stalled_jobs():
            if job.task_name == "retry_stalled":
                await app.job_manager.finish_job(job, procrastinate.jobs.Status.FAILED, True)
            else:
                await app.job_manager.retry_job(job)

    return app


async def _work(app: procrastinate.App, closing: threading.Event) -> None:
    async with app.open_async():
        working = asyncio.create_task(
            app.run_worker_async(
                concurrency=3,
                # Nothing announces that a retry has come due.
                fetch_job_polling_interval=1,
                delete_jobs="successful",
                install_signal_handlers=False,
                shutdown_graceful_timeout=TIMEOUT_S + 1,
            )
        )
        while not (closing.is_set() or working.done()):
            await asyncio.wait([working], timeout=0.1)
        working.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await working
