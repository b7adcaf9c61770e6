"""Image files: where they lie, their labels, and their pixels.

`reading.read_pixels` decodes a small set into an array. A large one goes into the cache, as files of a hundred or so
images each (parts.py), and comes back as `CachedImages` (cached.py), which read only the rows that are asked for.
"""
