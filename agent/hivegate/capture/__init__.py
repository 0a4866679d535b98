"""Where frames come from: capture files and live interfaces. Both yield `frames.Chunk`."""
