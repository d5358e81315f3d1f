"""Independent random streams, addressed by name, so that no draw shifts another."""

import zlib
from typing import NoReturn, override

import attrs
import numpy as np


@attrs.frozen
class RandomStreams:
    """A node in a tree of random streams. The names of nodes and generators determine the numbers.

    Parameters
    ----------
    seed
        The seed of the root.
    path
        The position of this node under the root.
    """

    seed: int
    path: tuple[int, ...] = ()

    def branch(self, name: str, index: int = 0) -> RandomStreams:
        """Return the child node with this `name` and `index`."""
        return RandomStreams(self.seed, (*self.path, zlib.crc32(name.encode()), index))

    def generator(self, name: str) -> np.random.Generator:
        """Return a new generator. The same node and `name` always give the same numbers."""
        sequence = np.random.SeedSequence(self.seed, spawn_key=self.branch(name).path)
        # SFC64 is NumPy's fastest bit generator.
        return np.random.Generator(np.random.SFC64(sequence))


@attrs.frozen
class NamedGenerators(RandomStreams):
    """Random streams that keep their generators, so that each look-up continues the same stream.

    `streams["arrivals"]` and `streams.generator("arrivals")` are the same generator.
    """

    _generators: dict[str, np.random.Generator] = attrs.field(init=False, factory=dict, eq=False)
    _branches: dict[tuple[str, int], NamedGenerators] = attrs.field(
        init=False, factory=dict, eq=False
    )

    @override
    def branch(self, name: str, index: int = 0) -> NamedGenerators:
        if (name, index) not in self._branches:
            self._branches[name, index] = NamedGenerators(
                self.seed, super().branch(name, index).path
            )
        return self._branches[name, index]

    @override
    def generator(self, name: str) -> np.random.Generator:
        """Return the generator with this `name`, which is created on its first use."""
        if name not in self._generators:
            self._generators[name] = super().generator(str(name))
        return self._generators[name]

    def __getitem__(self, name: str) -> np.random.Generator:
        return self.generator(name)

    def __iter__(self) -> NoReturn:
        # Python would otherwise iterate endlessly through `__getitem__`.
        raise TypeError('streams are not iterable; look one up by name, as in streams["arrivals"]')
