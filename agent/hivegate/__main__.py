from hivegate.cli import main

main()
