"""An agent that runs as a process: `--taubench-agent-command`."""
