"""`python -m hiergraph.cli`, which is also how `torchrun` starts the command."""

from hiergraph.cli import main

if __name__ == "__main__":
    main()
