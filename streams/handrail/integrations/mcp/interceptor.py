"""What the proxy does with each kind of message, whether HTTP or stdio carries it.

| Message | What happens |
|---|---|
| `tools/call` | The gate decides it, and records its result or follows its task |
| The response to `tools/list` | Denied tools are left out |
| The response to `resources/read` | It is recorded as a source, if the policy reads `untrusted` |
| `tasks/*` | The proxy answers for its own tasks, and watches the others for their end |
| An answer to a running tool's question | The gate decides it |
| Any other | It passes unchanged |
"""

from cachetools import LRUCache

from handrail.client import AsyncGuard
from handrail.errors import HandrailError
from handrail.integrations.mcp import answers, tasks
from handrail.integrations.mcp.calls import OwnResult, ProposedCall, marked
from handrail.integrations.mcp.gate import CallGate, ProxySettings
from handrail.integrations.mcp.messages import (
    INVALID_PARAMS,
    LIST,
    META_VERSION,
    STATELESS_REVISION,
    Message,
    Rejection,
    answered_id,
    id_of,
    is_request,
    meta_of,
    table_in,
)
from handrail.integrations.mcp.policy_view import reads_trust, terms_for
from handrail.integrations.mcp.results import resource_text
from handrail.integrations.mcp.server_link import ServerLink
from handrail.integrations.mcp.sessions import origin_of
from handrail.integrations.mcp.tool_listing import tools_in

_READ = "resources/read"
WATCHED_REQUESTS = (LIST, _READ, tasks.GET, tasks.RESULT, tasks.CANCEL)
"""Those whose responses `response_for_client` must see."""

_QUESTIONS = ("elicitation/create", "sampling/createMessage", tasks.RESULT)
_QUESTIONS_KEPT = 10_000
_TOOLS_CHANGED = "notifications/tools/list_changed"


class Interceptor:
    def __init__(self, guard: AsyncGuard, settings: ProxySettings) -> None:
        self.gate = CallGate(guard, settings)
        self._follower, self._own_tasks = tasks.TaskFollower(self.gate), tasks.OwnTasks()
        self._askers: LRUCache[tuple[str | None, str], list[ProposedCall]] = LRUCache(
            _QUESTIONS_KEPT
        )
        """The calls that each of the server's questions may have come from."""

    def own_response(self, request: Message, own: OwnResult) -> Message:
        result = own.marked
        stateless = str(meta_of(request).get(META_VERSION, "")) >= STATELESS_REVISION
        if isinstance(request["params"].get("task"), dict) and not stateless:
            result = self._own_tasks.handle_for(result)
        return {"jsonrpc": "2.0", "id": request["id"], "result": result}

    async def call_answered(self, running: ProposedCall, response: Message) -> Message:
        """The response for the client."""
        result = table_in(response, "result")
        if self._follower.follow(running, result):
            return response | {"result": marked(result, running.call)}
        return await self.gate.finish(running, response)

    async def response_in_servers_place(self, request: Message, link: ServerLink) -> Message | None:
        """For a request other than a call. None if it may go to the server."""
        params, response = table_in(request, "params"), None
        if request["method"] in (tasks.GET, tasks.RESULT, tasks.CANCEL):
            response = self._own_tasks.response_to(request)
        elif request["method"] == tasks.UPDATE:
            cause: str | None = "no running call has this task, so its answers cannot be checked"
            if running := self._follower.call_of(link, params):
                cause = await self.gate.refusal_of(running, table_in(params, answers.MEMBER))
            response = _error(cause) if cause else None
        return response and {"jsonrpc": "2.0", "id": request["id"]} | response

    def is_answer_to_a_tool(self, message: Message, link: ServerLink) -> bool:
        key = (link.connection, str(answered_id(message)))
        return "result" in message and "method" not in message and key in self._askers

    async def answer_for_server(self, answer: Message, link: ServerLink) -> Message:
        """The client's answer to a tool's question, or else an error in its place."""
        question = str(answer["id"])
        # A client may itself answer with a task, whose result the server then asks for.
        if "task" not in table_in(answer, "result"):
            for running in self._askers.get((link.connection, question), ()):
                given = {question: answer["result"]}
                if not running.ended and (cause := await self.gate.refusal_of(running, given)):
                    return {"jsonrpc": "2.0", "id": answer["id"]} | _error(cause)
        return answer

    async def response_for_client(
        self, request: Message, response: Message, link: ServerLink
    ) -> Message:
        if request["method"] == _READ:
            return await self._recorded_resource(request, response, link)
        if request["method"] != LIST:
            return await self._follower.observe(request, response, link)
        if "tools" not in (result := table_in(response, "result")):
            return response
        tools, policies = tools_in(result), await self.gate.policies.current()
        if not (result.get("nextCursor") or table_in(request, "params").get("cursor")):
            self.gate.catalog.keep(link, tools)
        shown = [tool for tool in tools if not terms_for(policies, tool["name"]).denied]
        return response | {"result": result | {"tools": shown}}

    def note(self, message: Message, link: ServerLink, asker: ProposedCall | None = None) -> None:
        """A request or notification from the server, and its call if the transport shows that."""
        if message.get("method") == _TOOLS_CHANGED:
            self.gate.catalog.forget()
        elif is_request(message) and message["method"] in _QUESTIONS:
            related = table_in(meta_of(message), tasks.RELATED_TASK)
            asker = self._follower.call_of(link, related) or asker
            possible = [
                running
                for running in ([asker] if asker else self.gate.running)
                if running.request.link.connection == link.connection
            ]
            key = (link.connection, str(id_of(message)))
            # Without MCP sessions, two clients' questions can share an ID.
            earlier = [call for call in self._askers.get(key, ()) if not call.ended]
            self._askers[key] = list(dict.fromkeys(earlier + possible))

    async def close(self) -> None:
        self._follower.close()
        await self.gate.close()

    async def _recorded_resource(
        self, request: Message, response: Message, link: ServerLink
    ) -> Message:
        result = table_in(response, "result")
        if "contents" in result and reads_trust(await self.gate.policies.current()):
            uri = str(table_in(request, "params").get("uri"))
            try:
                origin = origin_of(link.headers, meta_of(request))
                await self.gate.sessions.record_resource(origin, uri, resource_text(result))
            except (HandrailError, Rejection) as error:
                cause = f"Handrail withheld this resource: {error}"
                return {"jsonrpc": "2.0", "id": request["id"]} | _error(cause)
        return response


def _error(cause: str) -> Message:
    return {"error": {"code": INVALID_PARAMS, "message": cause}}
