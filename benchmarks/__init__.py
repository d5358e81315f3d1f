"""Speed, memory and quality, each compared with a peer or an exact result in the same run."""
