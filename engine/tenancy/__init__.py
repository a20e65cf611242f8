"""What the store's owner controls about a tenant. Its state is in hidden tables of that tenant.

quota            The public Quota, which is stored among the tenant's rules.
enforcer, rates  Holding writes and searches to it, and the buckets of its rates, which all processes share.
analytics        Tallying a tenant's searches.
access, rights   Access keys, and what one allows.
transfer         Writing and checking a tenant's export.
importing        Putting one into a tenant, in the place of what that has.
sifting          Leaving expired rows, and what dictionaries keep of deleted ones, out of an export.
ledger           Only an old address of two classes, for pickles.
"""
