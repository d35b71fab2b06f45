"""The MCP proxy. Its public face is `handrail proxy`; these modules are not an API."""
