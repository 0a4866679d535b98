"""RPL networks: from radio frames, IPv6 packets or a packet list to windows, and from windows to routing incidents."""
