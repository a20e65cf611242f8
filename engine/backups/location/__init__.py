"""Where a backup's objects are kept.

contract   What the rest of backups/ needs of a location.
folder     A folder, on a local or a mounted disk.
bucket     S3, Google Cloud Storage and Azure, through obstore.
transfers  Making several calls at once, on background threads.
"""
