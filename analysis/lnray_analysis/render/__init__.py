"""From results to files: escaped text, tables, pages, and writing them. The pages of a diagnosis use these too."""
