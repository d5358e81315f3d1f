"""Imports SUMO networks and routes. Needs the extra `sumo`."""
