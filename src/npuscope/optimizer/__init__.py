"""Makes the planned changes for real, and proves them. Every inference runs in a child process."""
