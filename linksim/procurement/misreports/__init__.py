"""The search for each supplier's most profitable misreport."""
