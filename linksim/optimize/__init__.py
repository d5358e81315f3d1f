"""Optimisers for noisy functions on a box, one in each module. They know nothing of models."""

from linksim.optimize.cross_entropy import CrossEntropyDistribution, run_cross_entropy
from linksim.optimize.local_search import run_local_search
from linksim.optimize.problem import OptimizationProblem
from linksim.optimize.sasoc import run_sasoc
from linksim.optimize.spsa import create_hadamard_rows, get_hadamard_sign, run_spsa

__all__ = [
    "CrossEntropyDistribution",
    "OptimizationProblem",
    "create_hadamard_rows",
    "get_hadamard_sign",
    "run_cross_entropy",
    "run_local_search",
    "run_sasoc",
    "run_spsa",
]
