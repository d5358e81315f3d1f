"""The built-in mechanisms, one in each module. `_base` holds their shared base."""
