"""From trained layers to model files: layers describe themselves as a `Graph`, and each format has a writer."""
