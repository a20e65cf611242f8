"""Quotas, jobs, access keys, analytics and exports. Their state is in hidden tables of the tenant."""
