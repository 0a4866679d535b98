"""A fleet: keys, messages, MQTT and storage, for the coordinator and for its gateways."""
