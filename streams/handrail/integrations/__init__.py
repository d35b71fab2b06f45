"""Handrail in front of MCP servers, and inside agent frameworks. Each module is an extra."""
