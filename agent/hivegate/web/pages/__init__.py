"""One module for each part of the page: its routes, and what its templates are given."""
