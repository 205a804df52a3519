"""The least distance to another class."""
