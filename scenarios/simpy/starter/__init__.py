"""The files that `linksim new` copies."""
