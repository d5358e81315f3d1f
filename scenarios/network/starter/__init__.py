"""The files that `linksim new --model network` copies."""
