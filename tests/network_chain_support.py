"""An independent dense Markov chain of a network with explicit routes, in exact fractions."""

from fractions import Fraction

import numpy as np


class DenseChain:
    """Lists the states of the `[network]` `table` by search. A state is a tuple of counts."""

    def __init__(self, table):
        self.capacities = {name: Fraction(str(c)) for name, c in table["resources"].items()}
        self.classes = list(table["classes"].values())
        self.options = []
        for class_index, settings in enumerate(self.classes):
            size = Fraction(str(settings.get("size", 1)))
            for route in settings["routes"]:
                amounts = route if isinstance(route, dict) else dict.fromkeys(route, 1)
                amounts = {name: size * Fraction(str(a)) for name, a in amounts.items()}
                self.options.append((class_index, amounts))
        self.states = [(0,) * len(self.options)]
        self.indices = {self.states[0]: 0}
        self.fitting = []
        for state in self.states:
            free = self.compute_free(state)
            self.fitting.append([[] for _ in self.classes])
            for option, (class_index, amounts) in enumerate(self.options):
                if all(amount <= free[name] for name, amount in amounts.items()):
                    upper = self.move(state, option, 1)
                    if upper not in self.indices:
                        self.indices[upper] = len(self.states)
                        self.states.append(upper)
                    self.fitting[-1][class_index].append((option, self.indices[upper]))

    def compute_free(self, state):
        free = dict(self.capacities)
        for count, (_, amounts) in zip(state, self.options, strict=True):
            for name, amount in amounts.items():
                free[name] -= count * amount
        return free

    @staticmethod
    def move(state, option, change):
        return (*state[:option], state[option] + change, *state[option + 1 :])

    def create_generator(self, select):
        """Return the generator and the reward rates by state and class.

        `select(state_index, class_index, fitting)` returns one of the pairs in `fitting`, or None.
        """
        generator = np.zeros((len(self.states), len(self.states)))
        rewards = np.zeros((len(self.states), len(self.classes)))
        for index, state in enumerate(self.states):
            for option, (class_index, _) in enumerate(self.options):
                if state[option]:
                    rate = state[option] / self.classes[class_index]["mean_holding"]
                    generator[index, self.indices[self.move(state, option, -1)]] += rate
            for class_index, settings in enumerate(self.classes):
                fitting = self.fitting[index][class_index]
                choice = select(index, class_index, fitting) if fitting else None
                rate = settings["arrival_rate"]
                reward = settings["reward"] if choice else -settings.get("penalty", 0)
                rewards[index, class_index] = rate * reward
                if choice:
                    generator[index, choice[1]] += rate
        return generator - np.diag(generator.sum(axis=1)), rewards

    @staticmethod
    def compute_distribution(generator):
        matrix = generator.T.copy()
        matrix[0] = 1
        return np.linalg.solve(matrix, np.eye(len(matrix))[0])

    def compute_optimum(self, discount_rate):
        """Return the best reward rate, or discounted reward, by exact policy iteration."""
        values = np.zeros(len(self.states))

        def select(index, class_index, fitting):
            settings = self.classes[class_index]
            best = max(fitting, key=lambda pair: values[pair[1]])
            gain = settings["reward"] + settings.get("penalty", 0)
            return best if gain + values[best[1]] >= values[index] else None

        for _ in range(15):
            generator, rewards = self.create_generator(select)
            matrix = discount_rate * np.eye(len(values)) - generator
            matrix[:, 0] = 1
            values = np.linalg.solve(matrix, rewards.sum(axis=1))
            gain_rate = values[0]
            values[0] = 0
        return gain_rate / (discount_rate or 1)
