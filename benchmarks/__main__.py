"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all of them."""

import os
import subprocess
import sys

BENCHMARK_NAMES = (
    "features",
    "engines",
    "demand",
    "logs",
    "learning",
    "commands",
    "studies",
    "coverage",
    "solver",
    "policies",
    "adapting",
    "traffic",
    "signals",
    "staffing",
    "sensors",
    "procurement",
    "network",
    "queues",
    "placement",
    "spectrum",
    "network_policies",
    "revenue",
    "user_models",
    "user_model_coverage",
    "environments",
    "call_centre",
    "call_centre_costs",
)
# These take long, or need PyTorch, and run only by name.
OPTIONAL_BENCHMARK_NAMES = ("agents", "signal_plans")


def main():
    """Run each benchmark in `sys.argv`, and exit with 1 if one of them raises."""
    names = sys.argv[1:] or BENCHMARK_NAMES
    known_names = BENCHMARK_NAMES + OPTIONAL_BENCHMARK_NAMES
    if unknown_names := set(names) - set(known_names):
        sys.exit(
            f"unknown benchmark {', '.join(unknown_names)};"
            f" the choices are: {', '.join(known_names)}"
        )
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    # Each gets a process: cimba cannot compile after Numba has, and no cache may be shared.
    exit_codes = []
    for name in names:
        print(f"\n## {name}", flush=True)
        program = f"from benchmarks.{name} import main; main()"
        exit_codes.append(subprocess.call([sys.executable, "-c", program], env=environment))
    sys.exit(any(exit_codes))


if __name__ == "__main__":
    main()
