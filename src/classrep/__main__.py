from classrep.cli import main

main()
