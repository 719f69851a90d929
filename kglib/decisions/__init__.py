"""What people have decided about facts: its history, what of it is in force on a graph, and what it teaches."""
