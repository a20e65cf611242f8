"""How a collection is stored: its schema, its records and their indexes."""
