"""How models are made: networks, exporters and the traffic generator."""
