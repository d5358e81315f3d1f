"""Optimisation problems with a known minimum."""

import numpy as np

from linksim.optimize import OptimizationProblem


def create_problem(is_integer, compute_scores):
    """Return a problem in which each coordinate ranges from 0 to 100."""
    low = np.zeros(len(is_integer))
    return OptimizationProblem(low, low + 100, np.array(is_integer), compute_scores)


def create_quadratic_problem(minimum, is_integer, noise_scale=0.0):
    def compute_scores(points, runs):
        noise = np.mean([np.random.default_rng(run).normal(size=len(minimum)) for run in runs], 0)
        return ((points - minimum - noise_scale * noise) ** 2).sum(axis=1, keepdims=True)

    return create_problem(is_integer, compute_scores)
