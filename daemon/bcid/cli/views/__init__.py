"""What the commands print. A command imports its view when it runs."""
