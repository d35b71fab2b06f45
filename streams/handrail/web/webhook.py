"""Tells reviewers of held calls and freezes, as the Standard Webhooks specification lays down.

A notice holds IDs and a link but none of the agents' text, since it usually ends in a chat room.
"""

import asyncio
import hmac
import logging
import random
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from urllib.parse import urlencode

import httpx
import msgspec

from handrail.core.entries import Entry
from handrail.core.verdicts import Verdict
from handrail.errors import HandrailError

RETRY_SECONDS = (1, 5, 15, 60, 120, 300, 600, 1800, 3600)
_ATTEMPT_SECONDS = 15
_CONNECTIONS = 8
_SECRET_BYTES = 24

log = logging.getLogger(__name__)


class Webhook:
    def __init__(
        self,
        url: str,
        secret: str,
        console_url: str,
        *,
        retry_seconds: Sequence[float] = RETRY_SECONDS,
    ) -> None:
        """`console_url` is where reviewers open the console, for the link in each notice."""
        self._console_url = console_url
        self._url, self._key, self._retry_seconds = _url_of(url), _key_of(secret), retry_seconds
        self._client = httpx.AsyncClient(timeout=None)
        self._slots = asyncio.Semaphore(_CONNECTIONS)

    async def deliver(self, entry: Entry, wanted: Callable[[], bool]) -> None:
        """Returns once the notice is taken, is no longer wanted, or has been given up."""
        notice_id, body = f"msg_{entry.hash}", notice_of(entry, self._console_url)
        for pause in (*self._retry_seconds, None):
            async with self._slots:
                failure = await self._attempt(notice_id, body)
            if failure is None:
                return
            if pause is None:
                log.error("webhook: gave up on %s: %s", notice_id, failure)
                return
            log.warning("webhook: %s will be sent again: %s", notice_id, failure)
            await asyncio.sleep(pause * random.uniform(0.8, 1.2))
            if not wanted():
                return

    async def close(self) -> None:
        await self._client.aclose()

    async def _attempt(self, notice_id: str, body: bytes) -> str | None:
        now = str(int(time.time()))
        signature = hmac.digest(self._key, f"{notice_id}.{now}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": notice_id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{b64encode(signature).decode()}",
        }
        request = self._client.stream("POST", self._url, content=body, headers=headers)
        try:
            # The answer's body is never read, so a receiver cannot fill this process's memory.
            async with asyncio.timeout(_ATTEMPT_SECONDS), request as response:
                status = response.status_code
        except (httpx.HTTPError, TimeoutError) as error:
            # Not the error's text: it may quote the URL, and chat services put a secret there.
            return type(error).__name__
        return None if 200 <= status < 300 or status == httpx.codes.GONE else f"HTTP {status}"


def notice_of(entry: Entry, console_url: str) -> bytes:
    header = entry.header
    place = urlencode({"id": header.session_id, "event": header.event_id})
    return msgspec.json.encode(
        {
            "type": "session.frozen" if header.verdict is Verdict.FREEZE else "call.held",
            "timestamp": datetime.fromtimestamp(header.time / 1000, UTC),
            "data": {
                "session_id": header.session_id,
                "event_id": header.event_id,
                "reason": header.reason,
                "agent_id": header.agent_id,
                "tool": header.tool,
                "expires_at": header.expires_at,
                "entry_hash": entry.hash,
                "url": f"{console_url.rstrip('/')}/#/session?{place}",
            },
        }
    )


def _url_of(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise HandrailError("the webhook's URL must begin with http:// or https:// and name a host")
    return url


def _key_of(secret: str) -> bytes:
    try:
        key = b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SECRET_BYTES:
        raise HandrailError(
            f"a webhook needs HANDRAIL_WEBHOOK_SECRET: {_SECRET_BYTES} or more bytes in base64, "
            'such as "whsec_$(openssl rand -base64 32)"'
        )
    return key
