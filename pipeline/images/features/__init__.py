"""Region features, one family a module. Each returns a row for every node of the tree."""
