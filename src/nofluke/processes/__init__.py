"""Child processes that run the user's code, and what a parent needs to watch, end and replace one."""
