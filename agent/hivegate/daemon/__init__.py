"""The long-running sensor. Capture and detection never wait for anything in here."""
