from handrail.cli import main

main(prog_name="handrail")
