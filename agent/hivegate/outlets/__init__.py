"""Where results go: the terminal, MQTT, table files."""
