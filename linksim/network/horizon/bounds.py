"""The bound on the expected total reward of a finite horizon."""

from linksim.api.metrics import Bound
from linksim.network.horizon.lagrangian import solve_relaxation
from linksim.network.horizon.products import list_products
from linksim.network.pricing.fluid import solve_fluid_program
from linksim.network.system import Network


def compute_horizon_bounds(network: Network) -> tuple[Bound, ...]:
    """Return the lower of the Lagrangian and the fluid bound on the horizon of `network`."""
    candidates = [(solve_fluid_program(*list_products(network))[1], "fluid LP bound")]
    if relaxation := solve_relaxation(network):
        candidates.append((relaxation.bound, "Lagrangian bound"))
    gain, kind = min(candidates)
    return (Bound("total_reward", gain - network.penalty_rate * network.cycle_length, kind),)
