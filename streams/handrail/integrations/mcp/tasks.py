"""MCP tasks: calls that answer with a handle, and give their result later.

There are two dialects. In revision 2025-11-25 the client asks for a task, the handle is under
`task`, and `tasks/result` gives the result. In the later Tasks extension the server chooses, the
handle is the result itself, and `tasks/get` carries the result once there is one.

A call stays open until its task ends. The proxy learns of the end from the client's own polling,
and polls by itself whenever the client does not.
"""

import asyncio
import secrets
import time
from datetime import UTC, datetime

from cachetools import TTLCache

from handrail.integrations.mcp.background import BackgroundTasks
from handrail.integrations.mcp.calls import ProposedCall
from handrail.integrations.mcp.gate import CallGate
from handrail.integrations.mcp.messages import (
    INVALID_PARAMS,
    REPLY_BYTES,
    Message,
    UpstreamFailure,
    encoded,
    error_text,
    table_in,
)
from handrail.integrations.mcp.results import CallOutcome, outcome_of, text_result
from handrail.integrations.mcp.server_link import ServerLink

GET, RESULT, UPDATE, CANCEL = (f"tasks/{name}" for name in ("get", "result", "update", "cancel"))
RELATED_TASK = "io.modelcontextprotocol/related-task"

_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.5, 30
_SILENCE_SECONDS = 300
_OWN_KEPT_SECONDS = 600
_NO_RESULT_GIVEN = "The task completed, and the server did not give its result."


class _OpenTask:
    def __init__(self, task_id: str, running: ProposedCall, is_extension: bool) -> None:
        self.id, self.running, self.is_extension = task_id, running, is_extension
        self.link = running.request.link
        self.heard_at = time.monotonic()
        self.poll_seconds = 2.0

    def note(self, state: Message) -> None:
        self.heard_at = time.monotonic()
        if isinstance(hint_ms := state.get("pollIntervalMs", state.get("pollInterval")), int):
            # Twice the client's interval, so that a client that polls is never raced.
            seconds = min(hint_ms, 1000 * _LONGEST_POLL_SECONDS) / 500
            self.poll_seconds = max(seconds, _SHORTEST_POLL_SECONDS)


class TaskFollower:
    def __init__(self, gate: CallGate) -> None:
        self._gate = gate
        self._open: dict[tuple[str | None, object], _OpenTask] = {}
        self._polling = BackgroundTasks()

    def follow(self, running: ProposedCall, result: Message) -> bool:
        """Whether the result is a task's handle."""
        is_extension = result.get("resultType") == "task"
        handle = result if is_extension and "taskId" in result else table_in(result, "task")
        if not isinstance(task_id := handle.get("taskId"), str):
            return False
        task = _OpenTask(task_id, running, is_extension)
        task.note(handle)
        self._open[task.link.connection, task_id] = task
        self._polling.start(self._poll(task))
        return True

    def call_of(self, link: ServerLink, params: Message) -> ProposedCall | None:
        task = self._named_in(link, params)
        return task.running if task else None

    async def observe(self, request: Message, response: Message, link: ServerLink) -> Message:
        """Learn from a response to the client, before the client does."""
        task = self._named_in(link, table_in(request, "params"))
        # An error may only mean that this client has no right to the task.
        if task is None or not (result := table_in(response, "result")):
            return response
        task.link = link  # Its credentials may be newer.
        if request["method"] == RESULT:
            return await self._finish(task, response)
        if request["method"] in (GET, CANCEL) and "status" in result:
            await self._learn(task, result, client_will_fetch=True)
        return response

    def close(self) -> None:
        self._polling.cancel()

    def _named_in(self, link: ServerLink, params: Message) -> _OpenTask | None:
        task_id = params.get("taskId")
        return self._open.get((link.connection, task_id)) if isinstance(task_id, str) else None

    async def _poll(self, task: _OpenTask) -> None:
        key, cause = (task.link.connection, task.id), "the proxy stopped before its task ended"
        try:
            while not task.running.ended:
                await asyncio.sleep(task.poll_seconds)
                silent_seconds = time.monotonic() - task.heard_at
                if silent_seconds < task.poll_seconds or task.running.ended:
                    continue
                try:
                    response = await task.link.ask(GET, {"taskId": task.id})
                except UpstreamFailure as failure:
                    cause, gone = str(failure), failure.status == 404
                else:
                    if "status" in (state := table_in(response, "result")):
                        await self._learn(task, state, client_will_fetch=False)
                        continue
                    cause = f"the server does not report on its task: {error_text(response)}"
                    gone = table_in(response, "error").get("code") == INVALID_PARAMS
                if gone or silent_seconds > _SILENCE_SECONDS:
                    return
        finally:
            self._gate.fail(task.running, cause, reached=True)
            if self._open.get(key) is task:
                del self._open[key]

    async def _learn(self, task: _OpenTask, state: Message, *, client_will_fetch: bool) -> None:
        status = state["status"]
        if status == "cancelled":
            self._gate.fail(task.running, "its task was cancelled", reached=True)
        elif status not in ("completed", "failed"):
            task.note(state)
        elif task.is_extension:
            member = "result" if status == "completed" else "error"
            await self._finish(task, {member: state.get(member)})
        elif status == "failed" or not client_will_fetch:
            await self._fetch_result(task, status)

    async def _fetch_result(self, task: _OpenTask, status: str) -> None:
        try:
            response = await task.link.ask(RESULT, {"taskId": task.id})
        except UpstreamFailure as failure:
            if time.monotonic() - task.heard_at > _SILENCE_SECONDS:
                self._gate.fail(task.running, str(failure), reached=True)
            return
        # The status says whether it acted, and an error in fetching the result does not undo that.
        if status == "completed" and "result" not in response:
            response = {"result": text_result(_NO_RESULT_GIVEN, is_error=False)}
        elif status == "failed" and outcome_of(response) is CallOutcome.SUCCEEDED:
            response = {"result": response["result"] | {"isError": True}}
        await self._finish(task, response)

    async def _finish(self, task: _OpenTask, response: Message) -> Message:
        return response if task.running.ended else await self._gate.finish(task.running, response)


class OwnTasks:
    """A client that asked for a task can read nothing else, so a refusal or a reuse is one."""

    def __init__(self) -> None:
        self._tasks: TTLCache[str, tuple[Message, Message]] = TTLCache(
            REPLY_BYTES, _OWN_KEPT_SECONDS, getsizeof=lambda kept: 1024 + len(encoded(kept))
        )

    def handle_for(self, result: Message) -> Message:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        task_id = secrets.token_hex(16)
        task = {
            "taskId": task_id,
            # Of a "failed" task, the TypeScript client never fetches the result that says why.
            "status": "completed",
            "createdAt": now,
            "lastUpdatedAt": now,
            "ttl": _OWN_KEPT_SECONDS * 1000,
        }
        self._tasks[task_id] = task, result
        # It is also the result itself, for a client that can tell that no task was needed.
        return result | {"task": task}

    def response_to(self, request: Message) -> Message | None:
        task_id = table_in(request, "params").get("taskId")
        if not isinstance(task_id, str) or (kept := self._tasks.get(task_id)) is None:
            return None
        task, result = kept
        if request["method"] == GET:
            return {"result": task}
        if request["method"] == RESULT:
            meta = table_in(result, "_meta") | {RELATED_TASK: {"taskId": task_id}}
            return {"result": result | {"_meta": meta}}
        return {"error": {"code": INVALID_PARAMS, "message": "the task has already completed"}}
