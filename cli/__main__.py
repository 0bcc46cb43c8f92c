from hcci.cli.main import main

main()
