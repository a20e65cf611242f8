"""Finding records: conditions, the planner, and the kernels that walk each kind of index."""
