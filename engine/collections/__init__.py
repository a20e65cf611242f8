"""Collection as users see it, and its implementation on one store."""
