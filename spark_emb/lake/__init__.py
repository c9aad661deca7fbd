"""A store of versions, and refreshing it."""
