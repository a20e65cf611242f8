"""Sharing a worker among tenants, so that none can take its time or its memory from the others.

A worker has one event loop and one GIL, and whatever holds either delays every tenant. So a call stays in the worker
only while it is brief. Anything that may take long, from parsing a large body on, is done in a helper process.

admission        Every request: whose it is, and whether it is within that tenant's rate.
keys             Checking its key and counting it, without holding up the event loop.
pacing           Spacing out a tenant's flood of calls.
dispatch         A request to a route under /v1/: its rights, its body, its tier and its reply.
turns            A bounded number of things at once, handed round among the tenants.
transfers        Reading a body and sending a reply, in bounded time.
overruns         Which tenants' calls have been too long for the worker, and so go straight to a helper.
helpers, helper  The worker's side of its helper processes, and the program that they run.
connections      For `engine serve`: bounds on what a connection can do before and between requests.
"""
