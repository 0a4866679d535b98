"""The page: server-rendered with Flask from the state, and the report that shares its look."""
