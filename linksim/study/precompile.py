"""Compiles installed controllers on the other cores, the first time that they are used.

The study compiles them in order, while workers compile them in reverse order into the disk cache.
Workers return nothing, so they cannot change a result.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from linksim.api.run import ProgressCallback
from linksim.errors import NotPortableError
from linksim.jit.compiler import has_cached_loop
from linksim.runtime.registry import get_entry_point_name
from linksim.runtime.training import prepare_controller
from linksim.study.executors import ProcessPool, count_cores
from linksim.study.packing import pack, unpack
from linksim.study.plan import PointPlan
from linksim.study.tasks import simulate_replication

# With fewer classes to compile, a worker would start too late to help.
_MIN_CLASS_COUNT = 3
_TRIAL_REQUEST_COUNT = 10


@contextmanager
def warm_compile_cache(
    point_plan: PointPlan, progress: ProgressCallback, allows_workers: bool
) -> Iterator[ProgressCallback]:
    """Compile the controllers of `point_plan` in the background, if `allows_workers` is true.

    Yields a callback that passes to `progress` how many classes are still to compile.
    """
    learners_first = sorted(point_plan.handles.values(), key=lambda handle: not handle.is_learner)
    handles = {type(handle.controller): handle for handle in learners_first if handle.is_compiled}
    pending = [cls for cls in handles if get_entry_point_name(cls) and not has_cached_loop(cls)]

    def report_progress(task: str, fraction: float) -> None:
        pending[:] = [cls for cls in pending if not has_cached_loop(cls)]
        if pending:
            task += f", with {len(pending)} still to compile for this first use"
        progress(task, fraction)

    model = point_plan.model
    # A log takes longer to send to a worker than a controller takes to compile.
    is_worthwhile = len(pending) >= _MIN_CLASS_COUNT and not model.workload.is_replay
    if not (allows_workers and is_worthwhile and count_cores() > 1):
        yield report_progress
        return
    with closing(ProcessPool(min(count_cores(), len(pending)) - 1)) as pool:
        for cls in reversed(pending[1:]):
            with suppress(NotPortableError):
                pool.submit_call(
                    _compile_by_trial, pack((model, point_plan.plan, handles[cls]), ())
                )
        yield report_progress


class _CompilationFinished(BaseException):
    """Ends a trial early. It is no `Exception`, so that it is not reported as an error."""


def _compile_by_trial(packed: bytes) -> None:
    """Prepare and run the controller in `packed`, until its class is in the cache."""
    model, plan, handle = unpack(packed)

    def stop_if_compiled(task: str = "", fraction: float = 0.0) -> None:
        if has_cached_loop(type(handle.controller)):
            raise _CompilationFinished

    with suppress(_CompilationFinished):
        prepare_controller(handle, model, plan, stop_if_compiled)
        stop_if_compiled()
        simulate_replication(model, [handle], plan.with_request_count(_TRIAL_REQUEST_COUNT), 0)
