"""Inspection of workers and targets, and the guard that stands before every write.

The shell scripts gather plain observations on the worker, whether that is this machine or a guest
with only a fio server. `target_facts` and `refusals` judge them; a missing observation is
never "safe".
"""
