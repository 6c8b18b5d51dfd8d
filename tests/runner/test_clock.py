import asyncio
import random

import pytest

from agentgauge.trial.clock import RoundClock


class SteppedLoop(asyncio.SelectorEventLoop):
    """An event loop whose time moves only when a test says so."""

    now = 0.0

    def time(self):
        return self.now


def on_stepped_loop(scenario):
    with asyncio.Runner(loop_factory=SteppedLoop) as runner:
        return runner.run(scenario())


async def spend(seconds):
    asyncio.get_running_loop().now += seconds
    for _ in range(3):
        await asyncio.sleep(0)


def seconds_until_timeout(limit, work):
    async def scenario():
        clock = RoundClock(limit)
        with pytest.raises(TimeoutError):
            async with clock.timeout:
                clock.restart()
                await work(clock)
                for _ in range(1000):
                    await spend(1)
        return asyncio.get_running_loop().now

    return on_stepped_loop(scenario)


@pytest.mark.parametrize(("counts", "deadline"), [(False, 60), (True, 50)])
def test_a_pause_holds_the_deadline_until_it_is_known_whether_it_counts(counts, deadline):
    async def work(clock):
        with clock.paused() as pause:
            await spend(50)
            pause.counts = counts
        await spend(0)

    assert seconds_until_timeout(10, work) == deadline


def test_a_chain_of_overlapping_pauses_that_count_does_not_put_off_the_deadline():
    async def work(clock):
        held = clock.paused()
        held.__enter__().counts = True
        for _ in range(1000):
            await spend(1)
            earlier, held = held, clock.paused()
            held.__enter__().counts = True
            earlier.__exit__(None, None, None)

    assert seconds_until_timeout(10, work) <= 11


@pytest.mark.parametrize("seed", range(30))
def test_the_agents_time_is_every_second_outside_uncounted_pauses(seed):
    rng = random.Random(seed)
    pauses = [(start := rng.randrange(30), start + rng.randint(1, 9), rng.random() < 0.5) for _ in range(6)]

    async def scenario():
        clock, held = RoundClock(100), {}
        clock.restart()
        for second in range(40):
            for number, (start, end, counts) in enumerate(pauses):
                if second == start:
                    held[number] = clock.paused()
                    held[number].__enter__().counts = counts
                if second == end:
                    held[number].__exit__(None, None, None)
            await spend(1)
        return clock.stop()

    free = {second for start, end, counts in pauses if not counts for second in range(start, end)}
    assert on_stepped_loop(scenario) == 40 - len(free)
