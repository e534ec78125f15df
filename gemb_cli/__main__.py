from gemb_cli.main import main

main()
