"""Reading a tenant's history of changes, and bounding it. tables/finishing/ says how writes add to it.

feed       `changes` and `cursor`: going through the tenant's streams together, for plain and async loops.
stream     One history table: its end, and the rows after a place in it. A tenant has one, and more on the shards if it
           has spread collections.
rows       The compiled reading of those rows.
cursors    The places in all of them, as text.
change     Change, and making one from its stored form.
waiting    Sleeping until a tenant is written to.
retention  Starting and stopping a history, and trimming it: by age, or to erase what has been deleted.
"""
