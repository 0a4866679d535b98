"""Federated learning without I/O: the rules, the form in which weights travel, and the rounds."""
