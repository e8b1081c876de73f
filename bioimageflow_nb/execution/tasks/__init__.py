"""Run items in other processes, on this machine or on a cluster. `executor.run_tasks` is the way in.

A run lives in a folder that all its workers see:

    run.json          what is being run, so that nothing else resumes it
    function.pkl      the function, and function.txt for people to read
    round-1/          one submission. A retry or a resume adds the next, for the items that remain
        plan.json     the items of each task, and the versions that they need
        0.journal     the outcome of each item of task 0 and the progress of long ones, then a sentinel
        0.log         what that task printed

Every worker imports this package, so it imports nothing itself.
"""
