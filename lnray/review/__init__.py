"""A diagnosis's folder, and the page for checking labels."""
