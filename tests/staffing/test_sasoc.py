"""SASOC, the published method for staffing, apart from its search for a plan."""

import numpy as np
import pytest

import linksim
from linksim.optimize.sasoc import project_smoothly, update_hessian, update_inverse_hessian


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sasoc-g", "sasoc-h", "sasoc-w"])
def test_tune_sasoc_sizes_link_within_one_of_default_method(method):
    results = linksim.tune("link/sizing", overrides={"tune.method": method, "tune.iterations": 60})
    default_capacity = linksim.tune("link/sizing").values["link.capacity"]
    assert results.met
    assert results.values["link.capacity"] <= default_capacity + 1


def test_update_inverse_hessian_tracks_inverse_of_hessian():
    rng = np.random.default_rng(0)
    hessian = np.eye(5)
    inverse = np.eye(5)
    for iteration in range(1, 60):
        arguments = (rng.normal(), *rng.choice([-1.0, 1.0], (2, 5)), 1 / (iteration + 10))
        hessian = update_hessian(hessian, *arguments)
        inverse = update_inverse_hessian(inverse, *arguments)
    assert inverse @ hessian == pytest.approx(np.eye(5), abs=1e-8)


def test_project_smoothly_mean_is_continuous_near_half_integers():
    uniforms = np.linspace(0, 1, 1001)[:-1, None] + 5e-4
    means = project_smoothly(np.array([2.39, 2.45, 2.5, 2.61]), uniforms).mean(axis=0)
    assert means == pytest.approx([2, 2.156, 2.5, 3], abs=1e-3)
