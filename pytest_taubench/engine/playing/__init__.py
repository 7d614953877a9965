"""Playing a conversation through tau2's orchestrator, with our models behind its prompts."""
