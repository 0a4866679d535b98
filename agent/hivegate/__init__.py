"""Hivegate: packets to alerts."""
