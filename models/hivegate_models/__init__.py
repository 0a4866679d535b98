"""What a model is: the bundle format, input encodings, runtimes and the shipped bundles."""
