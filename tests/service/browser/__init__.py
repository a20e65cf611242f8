"""The pages, in Chromium, mounted in a host app behind a proxy that speaks TLS and strips a path prefix.

conftest       One store, service, proxy and browser for the whole folder, and a tenant for each test.
network        The proxy, which can hold an answer back or spoil it, and a tile server that fails or hangs.
console        The console as a user works it.
test_state     Nothing outdated stays on the page or comes back to it.
test_failures  Refusals, broken networks and low rates.
test_values    Names, numbers, times and users' text.
test_search    Typing, facets, filters and paging.
test_map       Geometry, density, clicks and tiles.
test_account   Keys, usage and the report.
test_pages     The API page, how files are served, and the page of `engine inspect`.
"""
