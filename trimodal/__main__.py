from trimodal.cli.main import main

main()
