"""A launch: plan, execute, publish, and plan again, until no job is left."""
