"""The online use of scikit-learn's `MLPRegressor` by the `td0` controllers."""

import warnings
from typing import Any

import numpy as np
lazy from sklearn import config_context
lazy from sklearn.neural_network import MLPRegressor

from linksim import Floats


def create_regressor(
    input_count: int, hidden_units: int, learning_rate: float, rng: np.random.Generator
) -> Any:
    """Return a network of `input_count` inputs and `hidden_units`, whose output is always 0.

    Its hidden weights come from `rng`, and Adam's step size is `learning_rate`.
    """
    regressor = MLPRegressor(
        hidden_layer_sizes=(hidden_units,),
        activation="tanh",
        alpha=0.0,
        batch_size=1,
        learning_rate_init=learning_rate,
        shuffle=False,
        random_state=np.random.RandomState(rng.integers(2**32)),
    )
    # The first fit allocates the weights.
    regressor.partial_fit(np.zeros((1, input_count)), np.zeros(1))
    regressor.coefs_[1][:] = 0.0
    regressor.intercepts_[1][:] = 0.0
    return regressor


def take_gradient_step(regressor: Any, inputs: Any, targets: Floats, step_scale: float) -> None:
    """Move `regressor` towards `targets` at `inputs`, by one step of Adam times `step_scale`."""
    parameters = regressor.coefs_ + regressor.intercepts_
    old_parameters = [array.copy() for array in parameters]
    regressor.batch_size = len(targets)
    with config_context(skip_parameter_validation=True), warnings.catch_warnings():
        # scikit-learn turns Ctrl-C into this warning, and continues.
        warnings.filterwarnings("error", "Training interrupted")
        try:
            regressor.partial_fit(inputs, targets)
        except UserWarning:
            raise KeyboardInterrupt from None
    regressor.loss_curve_.clear()  # or it would grow with the run
    # scikit-learn's Adam has no schedule, so the step is scaled down after it is taken.
    for array, old_array in zip(parameters, old_parameters, strict=True):
        array[:] = old_array + step_scale * (array - old_array)


def compute_discounted_times(elapsed: Floats, discount_rate: float) -> Floats:
    """Return the integral of the discount factor at `discount_rate` over each of `elapsed`."""
    if not discount_rate:
        return elapsed
    return np.asarray(-np.expm1(-discount_rate * elapsed) / discount_rate)
