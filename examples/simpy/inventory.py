"""A stock with backorders: `env`, `streams`, monitors, and a controller with its own metric."""

from linksim import LevelMonitor, SampleMonitor


class ReorderPoint:
    """Order `quantity` units whenever the inventory position has fallen to `point`."""

    def __init__(self, point: int = 5, quantity: int = 1):
        self.point = point
        self.quantity = quantity
        self.order_count = 0

    def order(self, position):
        """Return the units to order, if stock plus orders minus backorders is `position`."""
        if position > self.point:
            return 0
        self.order_count += 1
        return self.quantity

    def get_metrics(self):
        """Return the number of orders, including those of the warm-up."""
        return {"orders": self.order_count}


def simulate(env, streams, controller, duration, warmup, demand_rate=2.0, lead_time=2.0):
    """Return the fill rate and the cost per unit of time, for Poisson demand."""
    on_hand = LevelMonitor(env, warmup)
    backorders = LevelMonitor(env, warmup)
    is_filled = SampleMonitor(env, warmup)
    orders = SampleMonitor(env, warmup)

    def change_stock(amount):
        net_stock = on_hand.level - backorders.level + amount
        on_hand.record(max(net_stock, 0))
        backorders.record(max(-net_stock, 0))

    def deliver_order(quantity):
        yield env.timeout(lead_time)
        change_stock(quantity)

    def generate_demand():
        position = 0
        while True:
            while quantity := controller.order(position):
                position += quantity
                orders.record(quantity)
                env.process(deliver_order(quantity))
            yield env.timeout(streams["demand"].exponential(1 / demand_rate))
            is_filled.record(on_hand.level > 0)
            change_stock(-1)
            position -= 1

    env.process(generate_demand())
    env.run(until=warmup + duration)
    cost = on_hand.mean + 9 * backorders.mean + 2 * orders.count / duration
    return {"cost": cost, "fill_rate": is_filled.mean, "on_hand": on_hand.mean}
