"""Scored rows to incidents: evidence adds up per suspect, and one alert says what a person can check."""
