"""A store made of stores: placing tenants and spread records on shards, and moving them."""
