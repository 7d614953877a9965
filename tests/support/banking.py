"""What to give each of banking's retrieval tools, and what they gave back."""

QUERY = {"query": "credit card annual fee"}

ARGUMENTS = {
    "KB_search": QUERY,
    "KB_search_bm25": QUERY,
    "KB_search_dense": QUERY,
    "grep": {"pattern": "annual fee"},
    "shell": {"command": "grep -il 'annual fee' doc_* | head -3"},
}


def outputs(outcome):
    return [message["content"] for message in outcome.messages if message["role"] == "tool"]
