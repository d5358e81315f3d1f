"""The report's chart of each mechanism's outlay against the gain from misreporting."""

from linksim.api.charts import Charts, Curve
from linksim.api.handle import ControllerHandle
from linksim.api.run import NO_CALLBACKS, RunSettings
from linksim.procurement.config import AuditSettings
from linksim.procurement.misreports.solver import AuditSolver
from linksim.procurement.workload import BidWorkload


def create_audit_chart(
    workload: BidWorkload, settings: AuditSettings, handle: ControllerHandle, plan: RunSettings
) -> Charts:
    """Return the point of `handle`, from a quick audit by `settings` of `workload` and `plan`."""
    values = AuditSolver(workload, settings, is_quick=True).solve(handle, plan, NO_CALLBACKS).value
    curve = Curve(
        title="Outlay against the gain from lying",
        x_label="Gain from misreporting (quick audit)",
        y_label="outlay",
        controller=handle.name,
        x=[float(values["lie_gain"][0])],
        y=[float(values["outlay"][0])],
    )
    return Charts([curve])
