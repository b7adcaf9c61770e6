"""From a pack of trials to their results, with no Ray in sight."""
