"""tau2's names for the ways in which a conversation ends, in words."""

_ENDINGS = {
    "user_stop": "ended by the customer",
    "agent_stop": "ended by the agent",
    "max_steps": "cut off at max_steps",
    "too_many_errors": "cut off at max_errors",
    "timeout": "cut off at the timeout",
    "agent_error": "ended by a faulty reply of the agent",
    "user_error": "ended by a faulty reply of the simulator",
    "context_window_exceeded": "ended by a context overflow",
    "infrastructure_error": "ended by an error",
}


def how_it_ended(termination_reason: str) -> str:
    return _ENDINGS.get(termination_reason, f"ended by {termination_reason}")
