"""When to merge files, and merging them."""
