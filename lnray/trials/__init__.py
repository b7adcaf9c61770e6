"""The work of one job, from labels to metrics."""
