"""The generators behind the functions of `random` and `numpy.random`.

A frozen SciPy distribution, or a name such as `from random import expovariate`, refers to one of
them. A copy of that generator would ignore seeding, and all copies would repeat the same numbers.
Copying and pickling must therefore keep the reference.
"""

import functools
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


@functools.cache
def get_global_generators() -> frozendict[str, object]:
    """Return the global generators by the name of their module."""
    methods: dict[str, Any] = {"random": random.random, "numpy.random": np.random.normal}
    return frozendict({name: method.__self__ for name, method in methods.items()})


def get_global_generator(module_name: str) -> object:
    """Return the global generator of the module `module_name`."""
    return get_global_generators()[module_name]


def find_generator_module(value: object) -> str | None:
    """Return the name of the module whose global generator is `value`, if there is one."""
    for module_name, generator in get_global_generators().items():
        if value is generator:
            return module_name
    return None


def create_deepcopy_memo() -> dict[int, Any]:
    """Return a memo with which `copy.deepcopy` shares the global generators."""
    return {id(generator): generator for generator in get_global_generators().values()}


@contextmanager
def seed_global_generators(seed: int) -> Iterator[None]:
    """Seed the global generators with `seed` in the block, and then restore their states."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
