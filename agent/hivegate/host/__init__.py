"""The Linux machine: its files and locks, where the service keeps things, capabilities, and its programs."""
