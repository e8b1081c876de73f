"""Files on a web server or in a bucket."""

from bioimageflow_nb.sources.remote.copies import Download, download, download_to
from bioimageflow_nb.sources.remote.server import Server, server_of

__all__ = ["Download", "Server", "download", "download_to", "server_of"]
