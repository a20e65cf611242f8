"""The pages that a browser shows: the console at /, and the API page at /docs. Neither needs a network.

routes  Serves the pages and their files from memory.

The scripts are plain ES modules, served as they are. `docs.js` starts Swagger UI, and `console.js` the console, in
which an event calls an action, the action changes the state, and the views redraw from it:

- the state: state.js
- actions: session.js, searching.js, and background.js for what can wait; tasks.js drops outdated answers
- requests: api.js, conditions.js, facets.js, exactjson.js, problem.js
- views: frame.js, form.js, filters.js, chips.js, hits.js, record.js, map.js, account.js
- what those share: dom.js, values.js, times.js, geometry.js
"""
