"""Steps in simulated histories, on machines that wander in several ways."""

import numpy as np
import pytest

from edgegauge.stats.steps import find_steps

SEEDS, COMMITS = 100, 200


def history(random, machine, count=COMMITS):
    """Logs of times. Each run has a noise of its own, on a speed that lasts for several runs."""
    own, lasting, memory = {"steady": (0.005, 0.005, 0.5), "drifting": (0.015, 0.02, 0.95)}.get(
        machine, (0.015, 0.015, 0.8)
    )
    speed, logs = random.normal(0, lasting), []
    for _ in range(count):
        speed = memory * speed + random.normal(0, lasting * (1 - memory**2) ** 0.5)
        logs.append(speed + random.normal(0, own))
    if machine == "disturbed":
        logs += (random.random(count) < 0.02) * random.uniform(0.1, 0.5, count)
    return np.array(logs)


@pytest.mark.parametrize("machine", ["steady", "wandering", "drifting", "disturbed"])
def test_a_step_of_a_tenth_is_marked_at_its_commit_and_no_other(machine):
    hits = 0
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        place = int(random.integers(10, COMMITS - 10))
        times = np.exp(history(random, machine)) * np.where(np.arange(COMMITS) < place, 1, 1.1)
        # A disturbed run beside the step does not show which side it is on.
        doubt = 1 if machine == "disturbed" else 0
        hits += [abs(step.place - place) <= doubt for step in find_steps(times)] == [True]
    assert hits >= 0.9 * SEEDS


@pytest.mark.parametrize("machine", ["steady", "wandering", "drifting", "disturbed"])
@pytest.mark.parametrize("count", [8, 30, COMMITS])
def test_wandering_alone_is_seldom_marked(machine, count):
    histories = (history(np.random.default_rng(seed), machine, count) for seed in range(SEEDS))
    assert sum(bool(find_steps(np.exp(logs))) for logs in histories) <= 0.05 * SEEDS


def test_two_steps_and_their_sizes():
    times = np.exp(history(np.random.default_rng(0), "steady", 60))
    times[20:] *= 1.5
    times[45:] *= 0.8
    assert find_steps(times) == [(20, pytest.approx(1.5, 0.03)), (45, pytest.approx(0.8, 0.03))]
