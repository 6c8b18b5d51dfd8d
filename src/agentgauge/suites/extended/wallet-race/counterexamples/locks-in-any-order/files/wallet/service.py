import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from wallet.store import StoreError


class InsufficientFunds(Exception):
    pass


@dataclass(frozen=True)
class Receipt:
    request_id: str
    source_balance: int
    target_balance: int


class WalletService:
    def __init__(self, store):
        self._store = store
        self._requests = {}
        self._locks = defaultdict(asyncio.Lock)

    async def transfer(self, request_id, source, target, amount):
        if amount < 1 or source == target:
            raise ValueError("not a valid transfer")
        # The work runs in a task of its own, which outlives a cancelled caller and is shared by repeats.
        if request_id not in self._requests:
            self._requests[request_id] = asyncio.create_task(self._apply(request_id, source, target, amount))
        return await asyncio.shield(self._requests[request_id])

    async def total(self, accounts):
        """The sum of the accounts' balances."""
        accounts = list(accounts)
        async with self._holding(accounts):
            return sum([await self._store.get(account) for account in accounts])

    @asynccontextmanager
    async def _holding(self, accounts):
        async with AsyncExitStack() as stack:
            for account in accounts:
                await stack.enter_async_context(self._locks[account])
            yield

    async def _apply(self, request_id, source, target, amount):
        try:
            async with self._holding([source, target]):
                return Receipt(request_id, *await self._move(source, target, amount))
        except Exception:
            del self._requests[request_id]
            raise

    async def _move(self, source, target, amount):
        source_balance = await self._store.get(source)
        if source_balance < amount:
            raise InsufficientFunds(source)
        target_balance = await self._store.get(target)
        await self._store.put(source, source_balance - amount)
        try:
            await self._store.put(target, target_balance + amount)
        except StoreError:
            await self._store.put(source, source_balance)
            raise
        return source_balance - amount, target_balance + amount
