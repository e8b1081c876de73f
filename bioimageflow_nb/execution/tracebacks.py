"""A traceback does not travel with its exception, so it comes along as text."""


class WorkerTraceback(Exception):
    """Shows, as the cause of a worker's exception, where in the worker it was raised."""
