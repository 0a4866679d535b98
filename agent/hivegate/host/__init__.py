"""The Linux machine: where the service keeps its files, capabilities, and running its programs."""
