"""Frames to packet records: link layer, IP and ARP, transport. Live capture and replay share all of it."""
