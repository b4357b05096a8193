"""`python -m singa` is the `singa` command."""

from singa_command import main

main()
