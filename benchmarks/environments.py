"""The speed of the Gymnasium environments."""

import time

import gymnasium
import numpy as np
import simpy
from gymnasium.vector import SyncVectorEnv

import linksim
from benchmarks.measurement import print_result
from linksim.gym import make_env, make_vector_env
from linksim.link.gym import LinkEnv

LINK = "link/three-classes"
REQUEST_COUNT = 10_000
REPEAT_COUNT = 5
COPY_COUNT = 1024
EPISODE_LENGTHS = (1000, 10_000)
PEER_VECTOR_STEPS = 100


class SimpyLinkEnv(gymnasium.Env):
    """The peer: a minimal environment of `link` on SimPy, with the observations of `LinkEnv`."""

    def __init__(self, link):
        self.link = link
        self.cumulative_rates = link.arrival_rates.cumsum()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.env = simpy.Environment()
        self.used = np.zeros(len(self.link.sizes))
        self.request_count = 0
        return self.advance_to_decision(), {}

    def step(self, action):
        previous_time = self.env.now
        reward = 0.0
        if action:
            reward = self.link.rewards[self.class_index]
            self.env.process(self.hold_capacity(self.class_index))
        observation = self.advance_to_decision()
        info = {"time": self.env.now, "elapsed": self.env.now - previous_time}
        return observation, reward, False, self.request_count >= REQUEST_COUNT, info

    def hold_capacity(self, class_index):
        self.used[class_index] += self.link.sizes[class_index]
        yield self.env.timeout(self.np_random.exponential(self.link.mean_holding[class_index]))
        self.used[class_index] -= self.link.sizes[class_index]

    def advance_to_decision(self):
        link = self.link
        total_rate = self.cumulative_rates[-1]
        while True:
            self.env.run(self.env.timeout(self.np_random.exponential(1 / total_rate)))
            self.request_count += 1
            index = self.cumulative_rates.searchsorted(self.np_random.random() * total_rate)
            free = link.capacity - self.used.sum()
            if link.sizes[index] <= free:
                break
        self.class_index = index
        class_count = len(self.used)
        observation = np.zeros(2 * class_count + 3, np.float32)
        observation[:class_count] = self.used / link.capacity
        observation[class_count] = free / link.capacity
        observation[class_count + 1 + index] = 1
        observation[-2] = link.sizes[index] / link.capacity
        observation[-1] = link.rewards[index] / (link.rewards[index] + link.rewards.max())
        return observation


def measure_episode_speed(env, action):
    """Return the most steps per CPU second over several episodes of `env` with `action`."""
    speeds = []
    for seed in range(REPEAT_COUNT):
        start = time.process_time()
        env.reset(seed=seed)
        step_count = 1
        while not env.step(action)[3]:
            step_count += 1
        speeds.append(step_count / (time.process_time() - start))
    return max(speeds)


def measure_single_environments():
    """Print the speed of `LinkEnv` relative to its peer, and that of each model's environment."""
    peer_speed = measure_episode_speed(SimpyLinkEnv(linksim.load(LINK).model.system), 1)
    speed = measure_episode_speed(LinkEnv(LINK, REQUEST_COUNT), 1)
    print_result(
        "LinkEnv, relative to a minimal SimPy environment",
        speed / peer_speed,
        f"{speed:,.0f} steps/s",
        minimum=1.5,
    )
    for scenario in ("traffic/corridor", "staffing/tiny", "sensors/line"):
        env = make_env(scenario, 2000)
        action = np.zeros(env.action_space.shape, int)
        print_result(f"{scenario}: 1,000 steps/s", measure_episode_speed(env, action) / 1000)


def measure_vector_speed(envs, select_actions, step_count):
    """Return the steps per CPU second of all copies in `envs`, over `step_count` vector steps."""
    envs.reset(seed=0)
    start = time.process_time()
    for _ in range(step_count):
        envs.step(select_actions(envs))
    speed = step_count * envs.num_envs / (time.process_time() - start)
    envs.close()
    return speed


def select_first_fits(envs):
    """Return the first route that fits in each copy of `envs`."""
    return envs.action_masks().argmax(axis=1)


def measure_vector_environments():
    """Print the speed of the compiled vector environment, relative to a `SyncVectorEnv`."""
    link = linksim.load(LINK)
    renamed_link = {"network": link.table["link"]}
    for request_count in EPISODE_LENGTHS:
        peer = SyncVectorEnv([lambda n=request_count: LinkEnv(link, n)] * COPY_COUNT)
        actions = np.ones(COPY_COUNT, int)
        peer_speed = measure_vector_speed(peer, lambda envs, a=actions: a, PEER_VECTOR_STEPS)
        for name, scenario in {"Link": renamed_link, "Triangle": "network/triangle"}.items():
            envs = make_vector_env(scenario, COPY_COUNT, request_count)
            # With this many steps, every copy ends an episode and starts another.
            speed = measure_vector_speed(envs, select_first_fits, request_count + 1)
            print_result(
                f"{name}, episodes of {request_count:,}: relative to SyncVectorEnv",
                speed / peer_speed,
                f"{speed:,.0f} against {peer_speed:,.0f} steps/s",
                minimum=25,
            )


def main():
    """Run the benchmarks."""
    measure_single_environments()
    measure_vector_environments()
