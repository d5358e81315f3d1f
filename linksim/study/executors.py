"""Executes tasks in worker processes or on a Dask cluster."""

import os
import pickle
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, override

lazy import distributed
lazy import loky

from linksim.errors import InputError, WorkerError
from linksim.study import worker
from linksim.study.bundles import Bundle
from linksim.study.packing import PathEncoder, pack, unpack
from linksim.study.tasks import Task, TaskResult
from linksim.study.worker import ProcessExitError, Request, Response
from linksim.tracking import packages, records
from linksim.tracking.dependencies import Dependency, Kind

_MAX_WORKERS = 1024
_CONNECT_TIMEOUT_SECONDS = 10
_WORKER_TIMEOUT_SECONDS = 60
_PENDING_TASKS_PER_WORKER = 2
# Keeps workers busy that join a cluster later.
_SPARE_PENDING_TASKS = 32
_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # Otherwise loading Numba counts as a leak.
}


class BundleExtendedError(Exception):
    """A cluster's worker lacked an input that has now been sent, so the task must be repeated."""


class UnavailableInputError(Exception):
    """A task may need an input that cannot be sent to a cluster, so it must run on the client."""


class UserCode(NamedTuple):
    """The user code of a study."""

    modules: Collection[str]
    """The names of the modules that are pickled by value."""
    locations: Collection[str]
    setting_files: Collection[Path]


class Pool(ABC):
    """Worker processes. They receive plug-ins and logs with each task, so they share no disk.

    Attributes
    ----------
    max_pending_tasks
        The number of tasks to keep submitted, so that no worker is idle.
    """

    max_pending_tasks: int
    _executor: Any

    def submit(self, task: Task, code: UserCode) -> Future[Response]:
        """Start `task`, which may use `code`."""
        request = _create_request(task, code)
        future: Future[Response] = self._executor.submit(worker.handle_request, request)
        return future

    def get_result(self, future: Future[Response]) -> TaskResult:
        """Return the result of `future`, and record what user code read to compute it."""
        return _unpack_response(_get_response(future))

    def check_workers(self) -> None:  # noqa: B027
        """Raise `WorkerError` if the pool has no worker left."""

    @abstractmethod
    def close(self) -> None:
        """Stop all tasks, and release the workers."""


class ProcessPool(Pool):
    """A pool of `worker_count` local processes."""

    def __init__(self, worker_count: int) -> None:
        self.max_pending_tasks = _PENDING_TASKS_PER_WORKER * worker_count
        self._worker_count = worker_count
        self._start_executor()

    def _start_executor(self) -> None:
        self._executor = loky.ProcessPoolExecutor(
            self._worker_count,
            initializer=worker.initialize_worker,
            initargs=(os.getpid(),),
            env=_WORKER_ENVIRONMENT,
        )

    @override
    def submit(self, task: Task, code: UserCode) -> Future[Response]:
        """Start `task`, in new processes if one has exited, as that breaks the executor."""
        try:
            return super().submit(task, code)
        except BrokenExecutor:
            self.close()
            self._start_executor()
            return super().submit(task, code)

    def submit_call(self, function: Callable[[bytes], None], packed: bytes) -> None:
        """Start `function(packed)`, and discard its result or error."""
        self._executor.submit(function, packed)

    @override
    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)


class DaskPool(Pool):
    """The workers of the Dask scheduler at `address`, which reassigns a dead worker's tasks."""

    def __init__(self, address: str) -> None:
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except ImportError:
            raise InputError("a scheduler needs Dask; install linksim's extra `cluster`") from None
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address!r}: {error}") from None
        self.check_workers()
        thread_count = sum(self._client.nthreads().values())
        self.max_pending_tasks = _SPARE_PENDING_TASKS + _PENDING_TASKS_PER_WORKER * thread_count
        self._executor = self._client.get_executor(pure=False)
        self._study_id = uuid.uuid4().hex
        self._bundle = Bundle()
        self._bundled_locations: set[str] = set()
        self._remote_bundles: dict[int, Any] = {}
        self._revisions: dict[Future[Response], int] = {}

    def submit(self, task: Task, code: UserCode) -> Future[Response]:
        """Start `task`. If there is user `code`, it runs in a subprocess with the bundle."""
        if not code.locations:
            return super().submit(task, code)
        self._bundle.extend(Dependency(Kind.FILE, str(path)) for path in code.setting_files)
        if new_locations := set(code.locations) - self._bundled_locations:
            self._bundle.extend(records.collect_versions(new_locations))
            self._bundled_locations |= new_locations
        reachable = records.find_reachable_locations(code.locations) & records.user_locations
        self._bundle.extend(Dependency(Kind.SOURCE, key) for key in reachable if os.path.isabs(key))
        revision = self._bundle.revision
        if revision not in self._remote_bundles:
            # Unlike scattered data, a task's result is recomputed if its worker dies.
            content = pickle.dumps(self._bundle)
            self._remote_bundles = {revision: self._client.submit(bytes, content, pure=False)}
        future: Future[Response] = self._executor.submit(
            worker.handle_in_subprocess,
            _create_request(task, code, self._bundle.encode_path),
            self._study_id,
            revision,
            self._remote_bundles[revision],
        )
        self._revisions[future] = revision
        return future

    def get_result(self, future: Future[Response]) -> TaskResult:
        """Return the result of `future`, if its worker read the same inputs as the client has."""
        revision = self._revisions.pop(future, None)
        if revision is None:
            return super().get_result(future)
        response = _get_response(future)
        if mismatches := self._bundle.find_mismatches(response.snapshot):
            self._bundle.add_mismatches(mismatches)
            if self._bundle.revision != revision:
                raise BundleExtendedError
            raise UnavailableInputError(f"their copy of {min(mismatches).name} differs")
        result = _unpack_response(response)
        for error in result.errors.values():
            # The cause may be a missing library, or a file that a C library opens untracked.
            raise UnavailableInputError(str(error).partition("\n")[0])
        return result

    @override
    def check_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
        except OSError, RuntimeError:
            self._client.close()
            raise WorkerError("the Dask scheduler is gone, or had no worker for a minute") from None

    @override
    def close(self) -> None:
        if self._remote_bundles and self._client.status == "running":
            with suppress(OSError):  # A subprocess also ends with its worker.
                self._client.run(worker.close_subprocesses, self._study_id, on_error="ignore")
        self._client.close()


def check_worker_count(workers: int | None) -> None:
    """Raise `InputError` unless `workers` is None or a supported number of processes."""
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= _MAX_WORKERS):
        raise InputError(f"must be from 1 to {_MAX_WORKERS}, got {workers!r}", key="workers")


def count_cores() -> int:
    """Return the number of cores that this process may use."""
    return int(loky.cpu_count())


def _create_request(task: Task, code: UserCode, encode_path: PathEncoder | None = None) -> Request:
    packed_task = pack(task, code.modules, encode_path)
    locations = records.find_reachable_locations(code.locations) & records.user_locations
    directories = sorted(packages.plugin_directories)
    return Request(worker.get_version(), packed_task, sorted(locations), directories)


def _get_response(future: Future[Response]) -> Response:
    try:
        return future.result()
    except WorkerError:
        raise
    except BrokenExecutor as error:
        exit_codes = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
        raise ProcessExitError(exit_codes[1] if exit_codes else "unknown exit code") from error
    except Exception as error:
        message = str(error).strip().partition("\n")[0]
        raise WorkerError(f"a worker failed ({type(error).__name__}: {message})") from error


def _unpack_response(response: Response) -> TaskResult:
    records.merge_snapshot(response.snapshot)
    if isinstance(response.result, Exception):
        raise response.result
    result: TaskResult = unpack(response.result)
    return result
