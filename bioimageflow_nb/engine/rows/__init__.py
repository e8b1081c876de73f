"""Call a tool on the rows that the cache lacks: in the kernel, in workers or in tasks."""
