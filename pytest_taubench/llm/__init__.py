"""The model layer: protocols, retries and usage. Imports neither tau2 nor pytest.

A `ChatModel` joins a provider (who is asked) and a dialect (the wire format). For one request,
`asking/negotiation.py` finds its form, `sending/sender.py` gets its permit and retries it, and
`sending/transport.py` keeps its deadline. `servers.py` holds what all processes share about the
servers: the adaptations, the pace and the keys.
"""
