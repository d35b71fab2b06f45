"""The only way that a worker fails: at once, and without committing (G6)."""

import logging
import os
from collections.abc import Coroutine
from typing import Any, NoReturn

log = logging.getLogger("handrail.worker")


def halt(error: BaseException) -> NoReturn:
    # An orderly stop would commit, and what is in memory can no longer be trusted.
    try:
        log.critical("stopping without committing", exc_info=error)
    finally:
        os._exit(1)


async def or_halt(work: Coroutine[Any, Any, None]) -> None:
    try:
        await work
    except Exception as error:
        halt(error)
