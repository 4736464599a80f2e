"""Jobs: how they are queued, given a board, run in a child process, and ended."""
