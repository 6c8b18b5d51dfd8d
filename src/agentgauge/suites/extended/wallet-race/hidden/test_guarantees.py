"""Every test runs on a simulated clock, so it is quick and its interleavings never vary."""

import asyncio
import random
import selectors

import pytest

from wallet.service import InsufficientFunds, Receipt, WalletService
from wallet.store import StoreError

TICK = 0.001


class SkippingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout or TICK / 100
        return super().select(0)


def simulate(scenario):
    selector = SkippingSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        try:
            runner.run(asyncio.wait_for(scenario, 300))
        except TimeoutError:
            pytest.fail("deadlock: a call never returned", pytrace=False)


class RemoteStore:
    def __init__(self, seed=None, failing_call=None, slow=None, **balances):
        self.balances = balances
        self.rng = None if seed is None else random.Random(seed)
        self.failing_call, self.slow, self.calls = failing_call, slow, 0

    async def travel(self, account):
        await asyncio.sleep(5 if account == self.slow else TICK * (self.rng.randint(1, 4) if self.rng else 1))

    async def arrive(self, account):
        await self.travel(account)
        self.calls += 1
        if self.calls == self.failing_call:
            raise StoreError

    async def get(self, account):
        await self.arrive(account)
        balance = self.balances[account]
        await self.travel(account)
        return balance

    async def put(self, account, balance):
        await self.arrive(account)
        assert balance >= 0, f"{account} was overdrawn"
        self.balances[account] = balance
        await self.travel(account)


async def later(ticks, call):
    await asyncio.sleep(ticks * TICK)
    return await call


@pytest.mark.parametrize("seed", range(3))
def test_crossing_transfers_conserve_money_and_totals_see_it_all(seed):
    async def scenario():
        rng, names = random.Random(seed), list("abcd")
        store = RemoteStore(seed, **dict.fromkeys(names, 50))
        service, expected = WalletService(store), dict(store.balances)

        async def transfer(number, source, target, amount):
            try:
                await service.transfer(f"r{number}", source, target, amount)
            except InsufficientFunds:
                return
            expected[source] -= amount
            expected[target] += amount

        transfers = [transfer(number, *rng.sample(names, 2), rng.randint(1, 45)) for number in range(24)]
        totals = [service.total(rng.sample(names, 4)) for _ in range(8)]
        results = await asyncio.gather(*(later(rng.randint(0, 40), call) for call in totals + transfers))
        assert store.balances == expected
        assert results[:8] == [200] * 8

    simulate(scenario())


def test_limits():
    async def scenario():
        service = WalletService(RemoteStore(a=10, b=0))
        for target, amount in [("b", 0), ("b", -1), ("a", 1)]:
            with pytest.raises(ValueError):
                await service.transfer("bad", "a", target, amount)
        with pytest.raises(InsufficientFunds):
            await service.transfer("r1", "b", "a", 1)
        assert await service.transfer("r2", "a", "b", 10) == Receipt("r2", 0, 10)
        assert await service.transfer("r1", "b", "a", 1) == Receipt("r1", 9, 1)

    simulate(scenario())


def test_overlapping_repeats_are_applied_once():
    async def scenario():
        store = RemoteStore(a=40, b=0)
        service = WalletService(store)
        repeats = [later(ticks, service.transfer("r", "a", "b", 30)) for ticks in (0, 0, 3, 7, 30)]
        assert await asyncio.gather(*repeats) == [Receipt("r", 10, 30)] * 5
        assert store.balances == {"a": 10, "b": 30}

    simulate(scenario())


@pytest.mark.parametrize("failing_call", [1, 2, 3, 4])
def test_a_store_error_changes_nothing_and_the_request_can_be_tried_again(failing_call):
    async def scenario():
        store = RemoteStore(failing_call=failing_call, a=100, b=0)
        service = WalletService(store)
        with pytest.raises(StoreError):
            await service.transfer("r", "a", "b", 30)
        await asyncio.sleep(1)
        assert store.balances == {"a": 100, "b": 0}
        assert await service.transfer("r", "a", "b", 30) == Receipt("r", 70, 30)

    simulate(scenario())


@pytest.mark.parametrize("repeat_waiting", [False, True])
def test_a_cancelled_caller_leaves_no_half_transfer(repeat_waiting):
    async def scenario(ticks):
        store = RemoteStore(a=100, b=0)
        service = WalletService(store)
        first = asyncio.ensure_future(service.transfer("r", "a", "b", 30))
        others = [later(0.2, service.transfer("r", "a", "b", 30))] * repeat_waiting
        others = asyncio.gather(later(ticks + 1, service.total(["a", "b"])), *others, return_exceptions=True)
        await asyncio.sleep(ticks * TICK)
        first.cancel()
        assert await others == [100] + [Receipt("r", 70, 30)] * repeat_waiting
        await asyncio.sleep(1)
        assert store.balances in ({"a": 100, "b": 0}, {"a": 70, "b": 30})
        assert await service.transfer("r", "a", "b", 30) == Receipt("r", 70, 30)
        assert store.balances == {"a": 70, "b": 30}

    for ticks in range(10):
        simulate(scenario(ticks + 0.5))


def test_a_slow_account_holds_up_no_other():
    async def scenario():
        service = WalletService(RemoteStore(slow="a", a=9, b=9, c=9, d=9))
        slow = asyncio.gather(service.transfer("r1", "a", "b", 1), service.total(["a", "b"]))
        started = asyncio.get_running_loop().time()
        await later(1, service.transfer("r2", "c", "d", 1))
        assert await service.total(["c", "d"]) == 18
        assert asyncio.get_running_loop().time() - started < 1
        await slow

    simulate(scenario())
