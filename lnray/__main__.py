from lnray.cli import main

main()
