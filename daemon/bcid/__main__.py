from bcid.cli import main

main(prog_name="bcid")
