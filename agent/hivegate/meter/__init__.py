"""Packets to two-way flows, host context and rows for the flow network, in fixed memory. No I/O and no clock."""
