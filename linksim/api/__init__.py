"""The contract between the framework, models and controllers."""
