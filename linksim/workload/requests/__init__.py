"""Requests with a class, a size, a holding time and a reward, for any model that serves them.

A model extends `config.RequestSettings` and `system.RequestSystem` with its capacity. The builders
turn the settings into a system and a `base.RequestWorkload`. `accumulator` and `metrics` turn the
outcomes of the requests into results.
"""
