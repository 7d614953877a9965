"""What can be under test. Each kind is an `Agent`, and `choice.py` picks one."""
