"""The shared core: settings, storage, the model format, exploration and statistics."""
