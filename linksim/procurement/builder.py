"""Builds the market and its workload from the `[procurement]` table."""

from collections.abc import Mapping, Sequence

import numpy as np

from linksim.api.metrics import TOTAL
from linksim.api.model import PathResolver
from linksim.errors import InputError, add_error_context, format_unknown_name
from linksim.procurement.config import (
    DEFAULT_BACKSTOP_PRICE,
    MAX_STATES,
    BidSettings,
    ProcurementSettings,
    StateSettings,
    SupplierSettings,
)
from linksim.procurement.suppliers import SupplierTypes
from linksim.procurement.system import Market, find_fractional_lots
from linksim.procurement.workload import BidWorkload, SyntheticWorkload, TraceWorkload
from linksim.utils.arrays import Floats, get_read_only_view
lazy from linksim.procurement.trace import read_log

_MAX_TRANSITION_ENTRIES = 10**8
_MAX_LOTS = 10**9
_PROBABILITY_TOLERANCE = 1e-9


def build_workload(settings: ProcurementSettings, resolve_path: PathResolver) -> BidWorkload:
    """Return the workload of `settings`, which holds the market. `resolve_path` finds files."""
    if settings.trace is None:
        return SyntheticWorkload(market=_build_supplier_market(settings))
    log = read_log(settings, resolve_path)
    table = log.table
    _check_backstop_price(settings, [table.price, table.true_cost])
    _check_lot(settings.lot, [table.demand, table.capacity, table.true_capacity])
    market = _create_market(settings, log.supplier_names, float(table.demand.mean()))
    return TraceWorkload(market=market, log=log)


def _build_supplier_market(settings: ProcurementSettings) -> Market:
    assert settings.demand is not None
    with add_error_context("suppliers"):
        types, start_states = _build_types(settings.suppliers)
    _check_backstop_price(settings, [types.cost, types.bid_price])
    _check_lot(settings.lot, [np.array(settings.demand), types.capacity, types.bid_capacity])
    market = _create_market(
        settings, tuple(settings.suppliers), settings.demand, types, start_states
    )

    if market.has_states and settings.discount == 1:
        raise InputError(
            "is needed below 1, such as 0.9, where suppliers have states", key="discount"
        )
    if market.awards_affect_states:
        if settings.lot is None:
            raise InputError(
                "is needed where deliveries move states, so that the awards can be enumerated",
                key="lot",
            )
        if settings.bonus == "thesis":
            raise InputError('"thesis" is not defined where deliveries move states', key="bonus")
        if settings.audit.prices or settings.audit.capacities:
            raise InputError("takes no prices or capacities where bids name states", key="audit")
    return market


def _create_market(
    settings: ProcurementSettings,
    supplier_names: tuple[str, ...],
    demand: float,
    types: SupplierTypes | None = None,
    start_states: Sequence[int] = (),
) -> Market:
    if unknown_names := set(settings.audit.suppliers or ()).difference(supplier_names):
        message = format_unknown_name("supplier", min(unknown_names), supplier_names)
        raise InputError(message, key="audit.suppliers")
    return Market(
        supplier_names=supplier_names,
        backstop_price=settings.backstop_price or DEFAULT_BACKSTOP_PRICE,
        discount=settings.discount,
        lot=settings.lot,
        bonus=settings.bonus,
        bonus_weight=0.0 if settings.bonus == "none" else settings.bonus_weight,
        demand=demand,
        types=types,
        state_names=tuple(tuple(_get_states(supplier)) for supplier in settings.suppliers.values()),
        start_states=np.array(start_states, np.int64),
    )


def _check_backstop_price(settings: ProcurementSettings, prices: Sequence[Floats]) -> None:
    """Raise `InputError` if the default backstop price applies, and is below any of `prices`."""
    if settings.backstop_price is not None:
        return
    max_price = np.max(prices)
    if max_price > DEFAULT_BACKSTOP_PRICE:
        raise InputError(
            f"is needed, as the default of {DEFAULT_BACKSTOP_PRICE:g} is below a price of"
            f" {max_price:g}; set it to the price of a unit from elsewhere",
            key="backstop_price",
        )


def _check_lot(lot: float | None, amount_arrays: Sequence[Floats]) -> None:
    """Raise `InputError` unless `lot` divides all the amounts in `amount_arrays`."""
    if lot is None:
        return
    amounts = np.concatenate(amount_arrays, axis=None)
    if amounts.max() / lot > _MAX_LOTS:
        raise InputError(
            f"makes over {_MAX_LOTS:,} lots of one amount, the limit; raise it (got {lot:g})",
            key="lot",
        )
    is_fractional = find_fractional_lots(amounts, lot)
    if is_fractional.any():
        amount = amounts[is_fractional.argmax()]
        raise InputError(
            f"must divide the demand and every capacity, but {lot:g} does not divide {amount:g}",
            key="lot",
        )


def _get_states(supplier: SupplierSettings) -> Mapping[str, StateSettings]:
    """Return the states of `supplier` by name. If it declares none, it has one with no name."""
    return supplier.states or {"": StateSettings()}


def _build_types(suppliers: Mapping[str, SupplierSettings]) -> tuple[SupplierTypes, list[int]]:
    """Return the types of `suppliers`, and the index of each one's start state."""
    state_count = max(len(supplier.states) or 1 for supplier in suppliers.values())
    shape = (len(suppliers), state_count)
    if state_count > MAX_STATES or 2 * len(suppliers) * state_count**2 > _MAX_TRANSITION_ENTRIES:
        raise InputError(f"have too many states; the limit is {MAX_STATES} for one")
    types = SupplierTypes(
        cost=np.zeros(shape),
        capacity=np.zeros(shape),
        bid_price=np.zeros(shape),
        bid_capacity=np.zeros(shape),
        reported_state=np.zeros(shape, np.int64),
        busy_threshold=np.full(shape, np.inf),
        transitions=np.zeros((*shape, 2, state_count)),
    )
    has_busy_states = any(
        state.busy for supplier in suppliers.values() for state in supplier.states.values()
    )
    start_states = []
    for index, (name, supplier) in enumerate(suppliers.items()):
        with add_error_context(name):
            if name == TOTAL:
                raise InputError("is the name reserved for the total; rename the supplier")
            with add_error_context("start"):
                start_states.append(_find_state(supplier.start, list(_get_states(supplier))))
            _fill_true_types(types, index, supplier)
            _fill_bids(types, index, supplier, has_busy_states)
    return SupplierTypes(*map(get_read_only_view, types)), start_states


def _fill_true_types(types: SupplierTypes, index: int, supplier: SupplierSettings) -> None:
    """Write the costs, capacities and transitions of `supplier` to row `index` of `types`."""
    states = _get_states(supplier)
    names = list(states)
    for state_index, (name, state) in enumerate(states.items()):
        entry = (index, state_index)
        transitions = types.transitions[index, state_index, :, : len(names)]
        with add_error_context(f"states.{name}" if name else ""):
            types.cost[entry] = _get_required("cost", state.cost, supplier.cost)
            types.capacity[entry] = _get_required("capacity", state.capacity, supplier.capacity)
            with add_error_context("next"):
                transitions[:] = _build_transition_row(state.next, name, names)
            if state.busy:
                types.busy_threshold[entry] = state.busy.above
                with add_error_context("busy.next"):
                    transitions[1] = _build_transition_row(state.busy.next, name, names)


def _fill_bids(
    types: SupplierTypes, index: int, supplier: SupplierSettings, has_busy_states: bool
) -> None:
    """Write the bids of `supplier` to row `index` of `types`, which has its true types."""
    states = _get_states(supplier)
    for state_index, (name, state) in enumerate(states.items()):
        bid = state.bid or supplier.bid
        with add_error_context(f"states.{name}" if state.bid or state.report else ""):
            if bid and has_busy_states:
                raise InputError(
                    "cannot be free where deliveries move states; name a state in `report`",
                    key="bid",
                )
            with add_error_context("report"):
                report = state.report or supplier.report
                reported_state = _find_state(report, list(states), default=state_index)
        bid = bid or BidSettings()
        entry = (index, state_index)
        reported_entry = (index, reported_state)
        types.reported_state[entry] = reported_state
        types.bid_price[entry] = types.cost[reported_entry] if bid.price is None else bid.price
        types.bid_capacity[entry] = (
            types.capacity[reported_entry] if bid.capacity is None else bid.capacity
        )


def _get_required(key: str, state_value: float | None, supplier_value: float | None) -> float:
    value = supplier_value if state_value is None else state_value
    if value is None:
        raise InputError("is missing", key=key)
    return value


def _find_state(name: str | None, names: Sequence[str], default: int = 0) -> int:
    """Return the index of `name` in `names`, or `default` if `name` is None."""
    if name is None:
        return default
    if name not in names:
        raise InputError(format_unknown_name("state", name, filter(None, names)))
    return names.index(name)


def _build_transition_row(
    probabilities: Mapping[str, float], state_name: str, names: Sequence[str]
) -> Floats:
    """Return `probabilities` in the order of `names`, with the remainder on `state_name`."""
    row = np.zeros(len(names))
    for name, probability in probabilities.items():
        row[_find_state(name, names)] = probability
    total = row.sum()
    is_complete = state_name in probabilities
    is_below_one = total < 1 - _PROBABILITY_TOLERANCE
    if row.min() < 0 or total > 1 + _PROBABILITY_TOLERANCE or (is_complete and is_below_one):
        expected = "1, as they include the current state" if is_complete else "at most 1"
        raise InputError(
            f"must be probabilities that add up to {expected}; got {dict(probabilities)!r:.60}"
        )
    row[names.index(state_name)] += 1 - total
    return row.clip(0)
