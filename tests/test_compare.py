import pandas as pd
import pytest
from scripted import JOBS, result, samples, step_samples

from leakcheck.analysis.compare import compare
from leakcheck.model.units import MIB


def pool(size, speed=100):
    steps = step_samples(lambda n: speed * min(n, size), [1, 2, 4, 8, 16, 32])
    return pd.concat(
        [steps.assign(jobs=range(-6, 0), time=range(-6, 0)), samples()], ignore_index=True
    )


def cache(size):
    return samples(live=lambda n: size * (n > 1))


@pytest.mark.parametrize(
    ("old", "new", "regressed"),
    [
        (samples(), samples(live=lambda n: 16 * n), ["leak"]),
        (samples(live=lambda n: 16 * n), samples(live=lambda n: 17 * n), []),
        (samples(live=lambda n: 16 * n), samples(live=lambda n: 32 * n), ["leak"]),
        (samples(live=lambda n: 16 * n), samples(fds=lambda n: n // 2000), ["leak"]),
        (cache(10 * MIB), cache(11 * MIB), []),
        (cache(10 * MIB), cache(20 * MIB), ["cache"]),
        (pool(8), pool(4), ["knee"]),
        (pool(64), pool(16), ["knee"]),
        (pool(8), pool(8, speed=70), []),
        (pool(8), pool(8, speed=20), ["throughput"]),
        (samples(), samples().assign(failed=1000), ["failure_rate"]),
    ],
)
def test_regressions(old, new, regressed):
    comparison = compare(result(old), result(new))
    assert [change.name for change in comparison.changes if change.regressed] == regressed
    assert comparison.exit_code == bool(regressed)


def test_an_inconclusive_run_proves_nothing():
    stairs = samples(live=lambda n: n // (0.3 * JOBS) * MIB)
    assert compare(result(samples()), result(stairs)).exit_code == 3


def test_timing_is_not_compared_across_machines():
    old, new = result(pool(8)), result(pool(4))
    new.recording.manifest.machine["cpus"] = 64
    comparison = compare(old, new)
    assert comparison.passed
    assert comparison.differences[-1].why.name == "DIFFERENT_MACHINES"
