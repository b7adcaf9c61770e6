"""From a sweep file to trials, and from trials to packs."""
