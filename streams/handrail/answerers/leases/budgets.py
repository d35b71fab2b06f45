"""Budgets in memory. `scripts/budgets.lua` keeps the same rules for Redis.

An account is one budget's charges for one value of its `per`. It keeps a running total, and each
charge is taken off that total once: when it leaves the window, or when its call is known not to
have run. So a check costs the same however many charges the window holds.
"""

from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from heapq import heappop, heappush

from handrail.core.envelopes import OverBudget
from handrail.core.erased_leases import account_digest, lease_id
from handrail.core.leases import Lease

EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)


def plain(amount: Decimal | str) -> str:
    """The one way to write an amount: no exponent, no sign and no needless zero."""
    return f"{EXACT.normalize(Decimal(amount)).copy_abs():f}"


class _Account:
    def __init__(self) -> None:
        self.total = Decimal(0)
        self._charges: dict[str, tuple[int, Decimal]] = {}
        self._by_time: list[tuple[int, str]] = []

    def add(self, id: str, amount: Decimal, time_ms: int) -> None:
        self.remove(id)
        self._charges[id] = time_ms, amount
        self.total = EXACT.add(self.total, amount)
        heappush(self._by_time, (time_ms, id))

    def remove(self, id: str) -> None:
        _, amount = self._charges.pop(id, (0, Decimal(0)))
        self.total = EXACT.subtract(self.total, amount)

    def drop_up_to(self, start_ms: int) -> None:
        while self._by_time and self._by_time[0][0] <= start_ms:
            time_ms, id = heappop(self._by_time)
            if id in self._charges and self._charges[id][0] == time_ms:
                self.remove(id)


class MemoryBudgets:
    def __init__(self) -> None:
        self._accounts: dict[str, _Account] = {}

    def refusal(self, lease: Lease, now_ms: int) -> OverBudget | None:
        """For the first of the lease's charges that would pass its limit."""
        for charge in lease.charges:
            used = Decimal(0)
            if account := self._accounts.get(account_digest(lease, charge)):
                account.drop_up_to(now_ms - charge.window_ms)
                used = account.total
            over = EXACT.add(used, Decimal(charge.amount)) > Decimal(charge.limit)
            if over and not charge.approved:
                return OverBudget(charge.budget, plain(used))
        return None

    def charge(self, lease: Lease, time_ms: int) -> None:
        for charge in lease.charges:
            self.add(account_digest(lease, charge), lease_id(lease), charge.amount, time_ms)

    def add(self, account: str, id: str, amount: str, time_ms: int) -> None:
        """By the digests of the account and the lease."""
        self._accounts.setdefault(account, _Account()).add(id, Decimal(amount), time_ms)

    def refund(self, lease: Lease) -> None:
        for charge in lease.charges:
            if account := self._accounts.get(account_digest(lease, charge)):
                account.remove(lease_id(lease))
