from veinray.cli.main import main

main()
