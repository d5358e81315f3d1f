from linksim.cli import main

main()
