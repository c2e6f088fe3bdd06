from distbench.cli.main import main

main()
