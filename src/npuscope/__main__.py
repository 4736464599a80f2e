from npuscope.cli.app import main

main()
