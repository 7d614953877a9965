"""What can be under test. Each kind is an `engine.play.Agent`, and `choice.py` picks one."""
