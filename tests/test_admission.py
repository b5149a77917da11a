import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import leakcheck
from leakcheck.production.limit import Limit, Window

CALM = Window(p95=0.1, failure_rate=0, memory=100)


@pytest.mark.parametrize("stress", [Window(0.5, 0, 100), Window(0.1, 0.5, 100)])
def test_the_limit_falls_under_stress_but_not_to_nothing_and_recovers(stress):
    limit = Limit(knee=20, p95=0.1, max_memory=1000)
    assert [limit.update(stress) for _ in range(8)] == [16, 12, 9, 7, 5, 5, 5, 5]
    assert [limit.update(CALM) for _ in range(20)][-1] == 20


def test_memory_that_follows_the_load_is_held_and_is_no_leak():
    limit = Limit(knee=20, p95=None, max_memory=1000)
    values = [limit.update(Window(0.1, 0, 100 + 80 * limit.value)) for _ in range(50)]
    assert max(values[10:]) <= 11
    assert not limit.leak


def test_memory_that_does_not_come_back_is_a_leak_and_ends_the_throttling():
    limit = Limit(knee=20, p95=None, max_memory=1000)
    values = [limit.update(Window(0.1, 0, 950 + step)) for step in range(30)]
    assert (limit.leak, min(values), values[-1]) == (True, 5, 20)


def test_threads_past_the_limit_are_refused():
    gate, inside, release = leakcheck.Admission(knee=3), threading.Barrier(4), threading.Event()

    def job():
        with gate.admit():
            inside.wait()
            release.wait()

    with ThreadPoolExecutor(3) as pool:
        held = [pool.submit(job) for _ in range(3)]
        inside.wait()
        with pytest.raises(leakcheck.Overloaded), gate.admit():
            pass
        release.set()
    assert [each.result() for each in held] == [None] * 3
    assert (gate.in_flight, gate.refused) == (0, 1)


def test_tasks_queue_for_a_slot_and_a_cancelled_one_frees_its_place():
    gate = leakcheck.Admission.from_result({"capacity": {"knee": 2, "p95": 9}}, wait="30s")
    seen = []

    async def job():
        async with gate.admit_async():
            seen.append(gate.in_flight)
            await asyncio.sleep(0.01)

    async def main():
        tasks = [asyncio.create_task(job()) for _ in range(10)]
        await asyncio.sleep(0)
        tasks[9].cancel()
        await asyncio.wait(tasks)

    asyncio.run(main())
    assert (len(seen), max(seen), gate.in_flight, gate.refused) == (9, 2, 0, 0)
