"""The policy's `[conditions]`: expressions that are written once, and used by name in others."""

from collections.abc import Mapping

from msgspec.structs import replace

from handrail.core.cel_tokens import stands_alone, token_at, tokens_of
from handrail.core.cel_values import ConditionError
from handrail.core.tool_rules import ToolTable
from handrail.core.wording import quoted

_MOST_TOKENS = 5_000
_DEEPEST = 16


class NamedConditions:
    def __init__(self, written: Mapping[str, str]) -> None:
        self._written = written
        self._tokens: dict[str, list[str]] = {}
        self.used: set[str] = set()

    def expand(self, expression: str) -> str:
        """The expression with each name's own in its place. Raises ConditionError."""
        tokens = tokens_of(expression) if self._written else []
        expanded = self._expanded(tokens, ())
        return expression if expanded == tokens else " ".join(expanded)

    def expand_table(self, table: ToolTable) -> ToolTable:
        return replace(
            table,
            approve_when=table.approve_when and self.expand(table.approve_when),
            deny_when=table.deny_when and self.expand(table.deny_when),
            require=tuple(replace(each, that=self.expand(each.that)) for each in table.require),
        )

    def _expanded(self, tokens: list[str], outer: tuple[str, ...]) -> list[str]:
        expanded: list[str] = []
        for at, name in enumerate(tokens):
            if (
                name in self._written
                and stands_alone(tokens, at)
                and token_at(tokens, at + 1) != "("
            ):
                expanded += ["(", *self._named(name, outer), ")"]
                if len(expanded) > _MOST_TOKENS:
                    raise ConditionError("it is too long once its named conditions are in place")
            else:
                expanded.append(name)
        return expanded

    def _named(self, name: str, outer: tuple[str, ...]) -> list[str]:
        if name in outer:
            raise ConditionError(f"the condition {quoted(name)} depends on itself")
        if len(outer) >= _DEEPEST:
            raise ConditionError(f"named conditions may lie at most {_DEEPEST} deep")
        self.used.add(name)
        if name not in self._tokens:
            self._tokens[name] = self._expanded(tokens_of(self._written[name]), (*outer, name))
        return self._tokens[name]
