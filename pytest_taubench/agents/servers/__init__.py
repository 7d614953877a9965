"""The model gateway and the MCP server. Each is imported and started on first use."""
