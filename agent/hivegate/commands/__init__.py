"""What each command does, a module each. `hivegate.cli` holds their options."""
