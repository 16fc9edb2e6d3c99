from fairtune.cli.app import main

main()
