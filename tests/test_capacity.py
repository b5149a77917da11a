import pytest
from scripted import step_samples

from leakcheck.analysis.capacity.steps import find_capacity, level_to_refine


def refined_knee(throughput):
    levels = [1, 2, 4, 8, 16, 32]
    for _ in range(5):
        if level := level_to_refine(step_samples(throughput, levels)):
            levels.append(level)
    return find_capacity(step_samples(throughput, levels)).knee


@pytest.mark.parametrize("size", range(1, 31))
def test_a_pool_has_its_knee_at_its_size(size):
    assert refined_knee(lambda n: 100 * min(n, size)) == size


def test_no_knee_while_throughput_rises():
    assert refined_knee(lambda n: 100 * n) is None
    assert refined_knee(lambda n: 100 * n**0.93) is None


def test_a_collapse_has_its_knee_at_the_peak():
    assert refined_knee(lambda n: 100 * n if n <= 6 else 3000 / n) == 6


def test_a_gradual_curve_has_its_knee_near_the_top():
    assert 4 <= refined_knee(lambda n: 1000 * n / (n + 1)) <= 8
