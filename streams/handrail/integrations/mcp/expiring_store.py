"""Where a call waits between two requests of its client."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class ExpiringStore(Generic[Item]):
    """Each item is taken once, or else goes to `unclaimed` at its deadline."""

    def __init__(self, unclaimed: Callable[[Item], object]) -> None:
        self._unclaimed = unclaimed
        self._items: dict[Hashable, dict[Item, asyncio.TimerHandle]] = {}

    def put(self, key: Hashable, item: Item, seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(max(0, seconds), self.expire, key, item)
        self._items.setdefault(key, {})[item] = timer

    def __contains__(self, key: Hashable) -> bool:
        return key in self._items

    def take(self, key: Hashable) -> Item | None:
        item = next(iter(self._items.get(key, ())), None)
        if item is not None:
            self.remove(key, item)
        return item

    def remove(self, key: Hashable, item: Item) -> bool:
        items = self._items.get(key, {})
        if timer := items.pop(item, None):
            timer.cancel()
            if not items:
                del self._items[key]
        return timer is not None

    def expire(self, key: Hashable, item: Item) -> None:
        if self.remove(key, item):
            self._unclaimed(item)

    def clear(self) -> None:
        for key, items in list(self._items.items()):
            for item in list(items):
                self.expire(key, item)
