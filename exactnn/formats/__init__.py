"""Reading and writing networks, domains, claims and targets."""
