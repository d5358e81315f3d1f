"""Which controllers can be solved exactly on a link, and by which method."""

from linksim.api.controller import BaseController
from linksim.errors import UnsolvableError
from linksim.link.exact.states import check_state_count, has_at_most_states
from linksim.link.system import Link
from linksim.workload.requests.exact import (
    RUN_HINT,
    accepts_all_requests,
    check_markov_demand,
    check_stationary,
    declares_pooled_classes,
)
from linksim.workload.requests.system import (
    NON_EXPONENTIAL_HOLDING,
)

_MAX_CHEAP_STATES = 30_000


def can_pool_classes(controller: BaseController) -> bool:
    """Return True if the chain of `controller` may count equivalent classes together."""
    if accepts_all_requests(controller):
        return True
    return declares_pooled_classes(controller)


def check_solvable(link: Link, controller: BaseController) -> None:
    """Raise `UnsolvableError` if `controller` has no exact solution on `link`."""
    accepts_all = accepts_all_requests(controller)
    check_markov_demand(link, is_insensitive=accepts_all)
    if accepts_all:
        return
    check_stationary(controller, "link.calls")
    check_chain_solvable(link, controller)


def check_chain_solvable(link: Link, controller: BaseController) -> None:
    """Raise `UnsolvableError` unless `controller` on `link` is a small enough Markov chain."""
    if NON_EXPONENTIAL_HOLDING in link.non_markov_features:
        raise UnsolvableError(f"it has no exact value with {NON_EXPONENTIAL_HOLDING}; {RUN_HINT}")
    try:
        check_state_count(link, can_pool_classes(controller))
    except UnsolvableError as error:
        raise type(error)(f"{error.message}; {RUN_HINT}") from None


def is_cheap_to_solve(link: Link, controller: BaseController) -> bool:
    """Return True if a search can afford to solve `controller` on `link` at each of its points."""
    try:
        check_solvable(link, controller)
    except UnsolvableError:
        return False
    if accepts_all_requests(controller) and not link.discount_rate:
        return True  # by the Kaufman-Roberts recursion
    if NON_EXPONENTIAL_HOLDING in link.non_markov_features:
        return False
    return has_at_most_states(link, _MAX_CHEAP_STATES, can_pool_classes(controller))
