"""What runs on a worker: one task, or a subprocess that isolates user code from a Dask worker."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from linksim.api.run import ignore_progress
from linksim.errors import InputError, NotPortableError, PluginError, WorkerError
from linksim.jit.hashing import compute_package_digest
from linksim.study.bundles import Bundle
from linksim.study.packing import pack, unpack
from linksim.tracking import records
from linksim.tracking.importing import track_plugins
from linksim.utils.tracebacks import format_user_traceback

# A client that was killed cannot close its subprocesses.
_IDLE_TIMEOUT_SECONDS = 600
_EXIT_TIMEOUT_SECONDS = 5
_SERVE_COMMAND = "import sys; sys.path[:] = sys.argv[2:]; import {0}; {0}.serve(sys.argv[1])"


class ProcessExitError(WorkerError):
    """The process that ran a task ended before it returned the outcome."""


class Request(NamedTuple):
    """A packed task, and the user code to track while it runs."""

    version: str
    packed_task: bytes
    locations: list[str]
    plugin_directories: list[str]


class Response(NamedTuple):
    """A packed outcome or the error that prevented it, and what user code read."""

    result: bytes | Exception
    snapshot: records.Snapshot


def get_version() -> str:
    """Return the versions that the client and its workers must share."""
    python = ".".join(map(str, sys.version_info[:2]))
    return f"Python {python}, NumPy {np.__version__} and linksim {compute_package_digest()[:8]}"


def initialize_worker(parent_id: int) -> None:
    """Make this process a worker that exits when the process `parent_id` does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process ends its workers
    sys.stdout = sys.stderr  # stdout is for data, not for what plug-ins print

    def exit_if_orphaned() -> None:
        while os.getppid() == parent_id or os.name == "nt":
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=exit_if_orphaned, daemon=True).start()


def handle_request(request: Request, root: str = "") -> Response:
    """Perform the task in `request`. `root` is the directory of the installed bundle, if any."""
    if request.version != get_version():
        message = f"a worker has {get_version()}, but this process has {request.version}"
        return Response(WorkerError(message), records.Snapshot({}, set()))
    track_plugins(
        [root + key if os.path.isabs(key) else key for key in request.locations],
        [root + directory for directory in request.plugin_directories],
    )
    result: bytes | Exception
    try:
        result = _perform_task(request.packed_task, root)
    except (InputError, WorkerError) as error:
        result = error
    except Exception as error:
        result = WorkerError(f"a worker failed ({type(error).__name__}: {error})")
    return Response(result, records.take_snapshot())


def _perform_task(packed_task: bytes, root: str) -> bytes:
    try:
        task = unpack(packed_task, root)
    except (ImportError, AttributeError) as error:
        raise NotPortableError(str(error)) from None
    task_result = task.execute(ignore_progress)
    for name, controller_error in task_result.errors.items():
        if isinstance(controller_error, PluginError):
            portable = PluginError(str(controller_error))
            portable.controller = name
            portable.traceback = format_user_traceback(controller_error)
            task_result.errors[name] = portable

    def encode_path(text: str) -> str | None:
        return text.removeprefix(root) if text.startswith(root) else None

    return pack(task_result, (), encode_path if root else None)


def serve(root: str) -> None:
    """Install the bundle on stdin under the directory `root`, then answer requests until EOF."""
    requests = os.fdopen(os.dup(0), "rb")
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    initialize_worker(os.getppid())
    bundle: Bundle = pickle.loads(pickle.load(requests))
    bundle.install(root)

    def exit_process() -> None:
        shutil.rmtree(root, ignore_errors=True)
        os._exit(0)

    while True:
        idle_timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, exit_process)
        idle_timer.start()
        try:
            request = pickle.load(requests)
        except EOFError:
            exit_process()
        idle_timer.cancel()
        result, snapshot = handle_request(request, root)
        pickle.dump(Response(result, bundle.translate_snapshot(snapshot, root)), responses)
        responses.flush()


class _Subprocess:
    """A child process with its own working directory, environment and modules."""

    def __init__(self, revision: int) -> None:
        self._revision = revision
        self._root = os.path.realpath(tempfile.mkdtemp(prefix="linksim-"))
        search_path = map(os.path.abspath, sys.path)
        # `multiprocessing` cannot be used, as Dask's workers are daemon processes.
        self._process = subprocess.Popen(
            [sys.executable, "-c", _SERVE_COMMAND.format(__name__), self._root, *search_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def is_serving(self, revision: int) -> bool:
        """Return True if the process is running, with that `revision` of the bundle."""
        return self._revision == revision and self._process.poll() is None

    def exchange(self, *messages: object) -> Response:
        """Send `messages`, and return the response to the last one."""
        assert self._process.stdin
        assert self._process.stdout
        try:
            for message in messages:
                pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()
            response: Response = pickle.load(self._process.stdout)
        except EOFError, OSError, pickle.UnpicklingError:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_TIMEOUT_SECONDS)
            self.close()
            raise ProcessExitError(f"exit code {self._process.returncode}") from None
        return response

    def close(self) -> None:
        """End the process and delete its files."""
        with suppress(OSError), self._process:
            self._process.kill()
        self._process.wait()
        shutil.rmtree(self._root, ignore_errors=True)


_subprocesses: dict[tuple[str, int], _Subprocess] = {}
"""By study and by thread of the Dask worker."""


def handle_in_subprocess(request: Request, study_id: str, revision: int, bundle: bytes) -> Response:
    """Perform `request` in this thread's subprocess for `study_id`, with the pickled `bundle`.

    A subprocess that does not serve this `revision` of the bundle is replaced.
    """
    key = (study_id, threading.get_ident())
    if child := _subprocesses.get(key):
        if child.is_serving(revision):
            return child.exchange(request)
        child.close()
    child = _subprocesses[key] = _Subprocess(revision)
    return child.exchange(bundle, request)


def close_subprocesses(study_id: str) -> None:
    """End this worker's subprocesses for `study_id`."""
    for key in list(_subprocesses):
        if key[0] == study_id:
            _subprocesses.pop(key).close()
