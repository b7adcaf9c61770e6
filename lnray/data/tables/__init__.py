"""The `table` dataset: which columns are inputs, and how they become numbers."""
