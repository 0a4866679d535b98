"""Blocking offenders in nftables.

Two processes do it. The clerk reads the state, has no right to change the firewall, and says which blocks are wished
for. The enforcer has that right, never opens the state, and trusts only root's configuration and the kernel.
"""
