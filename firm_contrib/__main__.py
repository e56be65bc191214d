from firm_contrib.cli import main

main(prog_name="firm")
