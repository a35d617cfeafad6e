"""Where the tasks run: in this process, on local Dask workers, or on an existing cluster."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.job.parts import Committed, PartTask, ensure_parts
from hiergraph.pipeline.messages import versions
from hiergraph.pipeline.store.layout import is_store

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 15
# Starting workers takes as long as encoding about this many parts.
FEW_PARTS = 4

Finished = tuple[PartTask, dict[int, Committed]]


def run_tasks(
    tasks: Iterator[PartTask], count: int, workers: int | None, scheduler: str | None
) -> Iterator[Finished]:
    """Yield each task with its commits, as it finishes."""
    if not scheduler and (workers == 0 or (workers is None and count <= FEW_PARTS)):
        # On one image's small matrices, BLAS's threads only spin.
        with threadpool_limits(1, "blas"):
            yield from ((task, ensure_parts(task)) for task in tasks)
        return
    with _connect(scheduler) if scheduler else _start_local_workers(workers, count) as client:
        first = next(tasks)
        if scheduler:
            _check_workers(client, first)
        yield from _stream(client, chain([first], tasks))


def _stream(client: "Client", tasks: Iterator[PartTask]) -> Iterator[Finished]:
    """Keep a few tasks queued for each thread, so that memory does not grow with the job."""
    from distributed import KilledWorker, as_completed

    running: dict[Any, PartTask] = {}
    finished = as_completed(loop=client.loop)

    def top_up() -> None:
        room = 3 * max(sum(client.nthreads().values()), 1) - len(running)
        for task in islice(tasks, max(room, 0)):
            future = client.submit(ensure_parts, task, pure=False)
            running[future] = task
            finished.add(future)

    top_up()
    for future in finished:
        task = running.pop(future)
        try:
            yield task, future.result()
        except KilledWorker as error:
            raise HiergraphError(
                f"Workers kept dying on part {min(task.paths.values())}, most likely for lack of "
                "memory. Run again with fewer --workers or a smaller --size. Finished work is kept."
            ) from error
        top_up()


@contextmanager
def _start_local_workers(workers: int | None, tasks: int) -> Iterator["Client"]:
    import dask.config
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster

    settings = {
        "distributed.worker.profile.enabled": False,
        "distributed.admin.system-monitor.interval": "5s",
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        # Dask's default gives freed memory back at once, and each image then faults it in again.
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
        "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**24,
    }
    with (
        _environment_restored(),
        tempfile.TemporaryDirectory(prefix="hiergraph-", ignore_cleanup_errors=True) as scratch,
        dask.config.set({**settings, "temporary-directory": scratch}),
        LocalCluster(
            n_workers=min(workers or CPU_COUNT, tasks),
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Dask leaves its workers' one-thread settings in our environment, for torch to find."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _connect(scheduler: str) -> Iterator["Client"]:
    from distributed import Client

    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HiergraphError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=4 * CONNECT_SECONDS)
        except TimeoutError as error:
            raise HiergraphError(
                f"The scheduler has no workers. Start one with `dask worker {scheduler}`."
            ) from error
        yield client


def _check_workers(client: "Client", task: PartTask) -> None:
    """Report, before any work starts, every worker that could not do it."""

    def installed_version() -> str:  # nested, so that it is sent whole and needs no hiergraph
        from importlib import metadata

        return next((found.version for found in metadata.distributions(name="hiergraph")), "absent")

    ours = versions()["hiergraph"]
    problems = {
        worker: f"its hiergraph is {theirs}, and ours is {ours}"
        for worker, theirs in client.run(installed_version).items()
        if theirs != ours
    } or client.run(_access_problem, task)
    if lines := [f"\n  {worker}: {why}" for worker, why in sorted(problems.items()) if why]:
        raise HiergraphError(
            f"Some workers cannot run this job:{''.join(lines)}\nEvery worker needs the same "
            "hiergraph, and the source and the store at the same addresses as here."
        )


def _access_problem(task: PartTask) -> str | None:
    try:
        if not any(path.is_file() for path in task.samples.paths()):
            return f"it cannot see the source in {task.samples.root}"
        if task.samples.masks and not any(path.is_file() for path in task.samples.masks):
            return f"it cannot see the masks, such as {task.samples.masks[0]}"
        if not is_store(task.location.address):
            return f"it cannot see the store {task.location}"
    except (OSError, HiergraphError) as error:
        return str(error)
    return None
