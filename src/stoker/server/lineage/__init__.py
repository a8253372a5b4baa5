"""Where a run came from: reruns, forks, and the differences between runs."""
