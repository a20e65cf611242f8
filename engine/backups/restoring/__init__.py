"""Bringing points back. A whole store's restore is a standby that is promoted at once.

destination  The folder that is restored into or that follows, from empty to a store; or the cluster.
taking       Moving a standby's folder to a point: fetching what it lacks, and then one commit.
fetching     Downloading files and logs into a folder.
numbering    The numbers that a standby gives to the source's files and logs.
following    Taking each new point, in the background.
excerpt      One tenant of a point, from only its own ranges and frames.
"""
