"""What was spent, in words."""

from pytest_taubench._util.text import count, money
from pytest_taubench.schema.usage import Usage, total_cost, total_requests, total_tokens


def usage_in_words(usage: Usage) -> str:
    text = f"{count(total_requests(usage), 'request')} and {count(total_tokens(usage), 'token')}"
    return f"{text} ({money(cost)})" if (cost := total_cost(usage)) else text
